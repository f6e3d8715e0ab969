"""With no reference, the steps that a test needs only once the bug is fixed still stay."""

import pytest


@pytest.mark.slow
def test_branch_that_ran_only_in_a_passing_turn_keeps_its_condition(project):
    project.write(
        """
        import app

        def test_it():
            for has_info in (True, False):
                cache = app.make(has_info)
                assert cache.size == 2
                if has_info:
                    cache.info.clear()
        """,
        app="""
        import os, types
        def make(has_info):
            size = 2 if has_info or "FIXED" in os.environ else 3
            return types.SimpleNamespace(size=size, info=[] if has_info else None)
        """,
    )
    project.assert_faithful(project.minimize().failure)


@pytest.mark.slow
def test_loop_without_turns_is_no_evidence_that_set_up_can_go(project):
    project.write(
        """
        import threading
        import app

        def test_it():
            for name in ("first", "second"):
                spare = 1
                thread = threading.Thread(name=name)
                app.launch(thread)
                thread.join()
        """,
        app="""
        import os
        def launch(thread):
            if "FIXED" in os.environ: thread.start()
        """,
    )
    project.assert_faithful(project.minimize().failure)


@pytest.mark.slow
def test_record_that_is_not_found_is_still_created(project):
    project.write(
        """
        import app

        def test_it():
            app.Person.open_table()
            ann = app.Person(name="ann")
            bob = app.Person(name="bob")
            assert app.Person.by_name("bob") is bob
        """,
        app="""
        import os
        class Person:
            @classmethod
            def open_table(cls): cls.table = {}
            def __init__(self, name): self.table[name] = self
            @classmethod
            def by_name(cls, name):
                return cls.table[name if "FIXED" in os.environ else name.title()]
        """,
    )
    run = project.minimize()
    assert 'bob = app.Person(name="bob")' in run.steps()
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_step_never_falls_back_on_the_object_of_an_earlier_scenario(project):
    project.write(
        """
        import app

        def test_it():
            assert_runs = app.run
            with app.timing() as clock:
                job = app.job(limit=3)
                assert_runs(job)
                assert clock == [3]
            with app.timing() as clock:
                job = app.job(limit=1)
                assert_runs(job)
                assert clock == [1]
        """,
        app="""
        import contextlib, os
        ticks = []
        @contextlib.contextmanager
        def timing():
            ticks.clear()
            yield ticks
        def run(job): job()
        def job(limit):
            return lambda: ticks.append(limit if "FIXED" in os.environ else 3)
        """,
    )
    run = project.minimize()
    assert "job = app.job(limit=1)" in "".join(run.steps())
    project.assert_faithful(run.failure)


SERVER = """
import os
BUG = "FIXED" not in os.environ
class Server:
    def __init__(self): self.hooks, self.views = [], {}
    def before(self, hook): self.hooks.append(hook)
    def route(self, view): self.views[view.__name__] = view
    def get(self, name, **given):
        for hook in [] if BUG else self.hooks:
            hook(given)
        return self.views[name](**given).upper()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "first"),
    [("", "pass"), ("**given", "assert not given"), ("**given", "if given: return 'foreign'")],
    ids=["hook is not called", "return is not reached", "branch is picked by the bug"],
)
def test_code_that_runs_only_after_the_fix_stays(project, parameters, first):
    project.write(
        f"""
        import app

        def test_it():
            spare = 1
            server = app.Server()

            @server.before
            def take_language(given):
                given.pop("language")

            @server.route
            def page({parameters}):
                {first}
                return "page"

            assert server.get("page", language="de") == "PAGE"
        """,
        app=SERVER,
    )
    project.assert_faithful(project.minimize().failure)


LOTTERY = """
    import os, random, time

    class Lottery:
        def __init__(self, title="", seed=None, timer=time.time, source=random):
            self.chance, self.timer = source if seed is None else random.Random(seed), timer

        def draw(self, percent):
            if self.chance.random() * 100 < percent and "FIXED" not in os.environ:
                raise RuntimeError("won")

        def close(self, deadline):
            if self.timer() < deadline:
                raise RuntimeError("early")
    """
DRAW, CLOSE = "lottery.draw(100)", "lottery.close(10**12)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "step", "act", "kept"),
    [
        ("timer=lambda: 0", "pass", CLOSE, "Lottery(timer=lambda: 0)"),
        ("", "lottery.timer = lambda: 0", CLOSE, "lottery.timer = lambda: 0"),
        ("seed=0", "pass", DRAW, "Lottery(seed=0)"),
        ("source=random.Random(0)", "pass", DRAW, "Lottery(source=random.Random(0))"),
        ("", "random.seed(0)", DRAW, "random.seed(0)"),
    ],
    ids=["clock-argument", "clock-attribute", "seed-argument", "generator", "seeding-call"],
)
def test_seeds_and_clocks_stay(project, arguments, step, act, kept):
    project.write(
        f"""
        import random
        from app import Lottery

        def test_lottery():
            unrelated = 1
            lottery = Lottery(title="spring", {arguments})
            {step}
            {act}
        """,
        app=LOTTERY,
    )
    run = project.minimize()
    assert run.failure["status"] == "minimal"
    assert kept in "\n".join(run.steps())
    assert "unrelated" not in "\n".join(run.steps())
    assert project.replay(run.failure).code == 1


@pytest.mark.slow
def test_fixture_that_only_seeds_stays(project):
    project.write(
        """
        import random
        from app import Lottery

        @pytest.fixture(autouse=True)
        def repeatable():
            random.seed(0)

        def test_lottery():
            unrelated = 1
            Lottery().draw(100)
        """,
        app=LOTTERY,
    )
    run = project.minimize()
    assert run.steps() == ["random.seed(0)", "Lottery().draw(85)"]
    assert "random.seed(0)" in project.standalone(run.failure)


def test_step_that_only_gives_a_loop_its_turn_is_not_what_sets_the_failure_off(project):
    project.write(
        """
        import app

        def test_modes():
            modes = []
            modes.append("fast")
            print("checking")
            for mode in modes:
                assert app.works(mode)
        """,
        app="def works(mode): return False",
    )
    run = project.minimize()
    assert 'print("checking")' not in run.steps()
    assert "passes without" not in run.output
