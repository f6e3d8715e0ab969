"""With no reference, a result shows the same bug, or says that it may not."""

import pytest

from harness import posix_only

APP = """
import os

BUG = "FIXED" not in os.environ

def double(rows):
    return [2 * n + (BUG and n == 7) for n in rows]

def keep(rows):
    return [n for n in rows if not (BUG and n == 7)]

def render(text):
    return "".join(f"<{line.upper() if BUG and '7' in line else line}>\\n" for line in text.split())

def index(rows):
    return dict(zip(rows, double(rows)))

def invert(rows):
    return [1 // (n - 7 * BUG) for n in rows]

def status(rows):
    return 500 if BUG and 7 in rows else 200

def validate(rows):
    if not BUG and 7 in rows:
        raise ValueError

def Late(rows):
    return [*rows, 9] if BUG else rows

class Queue:
    def __init__(self):
        self.items, self.count = [], 0

    def push(self, item):
        self.items.append(item)
        self.count += 1 + (BUG and item == "twice")

    def touch(self):
        self.count += not BUG

    def sort(self):
        BUG or self.items.sort()

    def drop(self, item):
        self.items = [] if BUG and item == "all" else [i for i in self.items if i != item]

    def find(self, item):
        return self.items.index(item)
"""
HEADER = """
import unittest
import numpy
from app import *

ROWS = list(range(1, 30))
DOUBLED = [2 * n for n in ROWS]
TEXT = "\\n".join(f"line{n}" for n in range(10))
PAGE = "".join(f"<line{n}>\\n" for n in range(10))
rows = pytest.mark.parametrize("rows", [ROWS], ids=[""])
pair = pytest.mark.parametrize("rows, other", [(ROWS, DOUBLED)], ids=[""])
"""


def judged(project, tests):
    """For each test: its status, whether it has a caveat, and whether the fix makes it pass."""
    project.write(HEADER + tests, app=APP)
    run = project.minimize()
    project.fix_bug()
    return run, {
        f["nodeid"].rpartition("::test_")[2].partition("[")[0]: (
            f["status"],
            bool(f["caveats"]),
            f["command"] and project.replay(f).code == 0,
        )
        for f in run.failures
    }


SURE, INFERRED, DECLINED = (
    ("minimal", False, True),
    ("minimal", True, True),
    ("declined", False, None),
)


@pytest.mark.slow
def test_properties_shrink_with_no_caveat(project):
    run, results = judged(
        project,
        """
@rows
def test_both_sides(rows):
    expected = []
    for n in rows:
        expected.append(2 * n)
    assert double(rows) == expected

@rows
def test_approx(rows):
    assert sum(double(rows)) == pytest.approx(2 * sum(rows))

@rows
def test_constant_for_any_input(rows):
    assert status(rows) == 200

@pair
def test_exception_comes_first(rows, other):
    assert invert(rows) == other
""",
    )
    assert set(results.values()) == {SURE}
    assert {run.shown(f"test_{name}") for name in results} == {"rows = [7]"}
    assert run.steps("test_exception_comes_first") == ["invert(rows)"]


@pytest.mark.slow
def test_fixed_expectations_are_rebuilt_around_the_difference(project):
    run, results = judged(
        project,
        """
def check(wanted, given):
    assert wanted == double(given)

@pair
def test_helper(rows, other):
    check(other, rows)

@pytest.mark.parametrize("case", [{"in": ROWS, "out": DOUBLED}], ids=[""])
def test_record(case):
    assert double(case["in"]) == case["out"]

@rows
def test_mapping(rows):
    assert index(rows) == dict(zip(ROWS, DOUBLED))

class TestText(unittest.TestCase):
    def test_text(self):
        self.assertEqual(render(TEXT), PAGE)
""",
    )
    assert set(results.values()) == {INFERRED}
    assert "    assert [14] == double(given)  # expected value inferred" in run.steps("test_helper")
    assert run.steps("test_mapping") == ["assert index(rows) == {7: 14}  # expected value inferred"]
    assert run.shown("TestText") == r"TEXT = 'line7\n'"


@pytest.mark.slow
def test_nothing_sound_is_declined(project):
    run, results = judged(
        project,
        """
@rows
def test_total(rows):
    assert sum(double(rows)) == 870

@pytest.mark.parametrize("rows, same", [(ROWS, ROWS[:])], ids=[""])
def test_omission(rows, same):
    assert keep(rows) == same

@rows
def test_is_there(rows):
    assert 7 in keep(rows)

@pair
def test_arrays(rows, other):
    numpy.testing.assert_array_equal(numpy.array(keep(rows)) * 2, other)

@rows
def test_frames(rows):
    import pandas
    pandas.testing.assert_frame_equal(pandas.DataFrame(double(rows)), pandas.DataFrame(DOUBLED))

@rows
def test_raises(rows):
    with pytest.raises(ValueError):
        validate(rows)
""",
    )
    assert set(results.values()) == {DECLINED}
    assert all("--minimize-against" in failure["reason"] for failure in run.failures)


@pytest.mark.slow
def test_steps_never_go_so_that_missing_set_up_takes_the_place_of_the_bug(project):
    run, results = judged(
        project,
        """
def filled():
    queue = Queue()
    queue.push("c")
    queue.push("b")
    queue.push("a")
    return queue

def test_invariant():
    queue = filled()
    queue.push("twice")
    queue.push("d")
    assert queue.count == len(queue.items)

def test_act_does_nothing():
    queue = filled()
    queue.sort()
    assert queue.items == sorted(queue.items)

def test_lost():
    queue = filled()
    queue.drop("all")
    assert "b" in queue.items

def test_lookup_raises():
    queue = filled()
    queue.drop("all")
    queue.find("b")

def test_query_fills_a_cache():
    queue = Queue()
    assert queue.touch() is None
    assert queue.count == 1

def test_every_turn_has_one_expectation():
    for rows in ([1, 2, 3], (1, 2, 3)):
        expected = [2, 4, 6]
        assert double(rows if isinstance(rows, list) else Late(rows)) == expected

def test_table_of_cases():
    for given, wanted in [([1, 2], [2, 4]), ([7], [14]), ([3], [6])]:
        assert double(given) == wanted
""",
    )
    assert [name for name, (_, _, faithful) in results.items() if not faithful] == []
    assert results["invariant"] == SURE
    assert [step for step in run.steps("test_invariant") if "push" in step] == [
        'queue.push("twice")'
    ]
    for name in ("test_lost", "test_lookup_raises"):
        assert [step for step in run.steps(name) if "push" in step] == ['queue.push("b")']
        block = run.summary.partition(f"::{name}:")[2].partition("\n\n")[0]
        assert 'queue.drop("all")' in block.partition("passes without")[2]
    assert run.steps("test_table_of_cases")[0] == "given, wanted = ([7], [14])"


@pytest.mark.slow
def test_what_a_check_is_about_stays(project):
    run, results = judged(
        project,
        """
def test_local_function_with_a_harmless_name():
    queue, values = Queue(), lambda queue: queue.touch()
    assert values(queue) is None
    assert queue.count == 1

def test_names_reused_for_a_second_check():
    result = keep([1, 2])
    expected = [1, 2]
    assert result == expected
    result = keep([7])
    expected = [7]
    assert result == expected

def test_result_unused_where_an_error_is_expected():
    with pytest.raises(ValueError):
        verdict = validate([7])
""",
    )
    assert [faithful for _, _, faithful in results.values()] == [True] * 3, results
    assert len(run.steps("test_names_reused")) == 3


@pytest.mark.slow
def test_check_of_fixed_data_or_after_a_lookup_does_not_come_to_fail_by_itself(project):
    project.write(
        """
        import app

        def test_predicate():
            assert app.has_digit({"names": ["don", "and all the others"], "other": 1}, False)
            assert app.has_digit({"names": ["12", "abc", "and all the others"], "other": 2}, True)

        def test_lookup():
            cache = app.Cache()
            assert cache[1] == 1
            assert cache[2] == 2
            assert len(cache) == 2
        """,
        app="""
        import os

        def has_digit(record, strict):
            return "names" in record and (not strict or "FIXED" in os.environ)

        class Cache(dict):
            def __missing__(self, key):
                if "FIXED" in os.environ:
                    self[key] = key
                return key
        """,
    )
    run = project.minimize()
    assert len(run.failures) == 2
    for failure in run.failures:
        if failure["status"] != "declined":
            project.assert_faithful(failure)


@pytest.mark.slow
@posix_only
def test_check_that_sees_other_values_alone_gets_a_caveat(project):
    project.write(
        """
        import itertools
        numbers = itertools.count()

        def test_first():
            next(numbers)

        def test_second():
            spare = 1
            assert f"{next(numbers)} wrong" == "1 right"

        def test_independent():
            spare = 1
            assert f"{object()} wrong" == "1 right"
        """
    )
    run = project.minimize("-vv", "--minimize-isolation=fork")
    (caveat,) = run.failure_of("test_second")["caveats"]
    assert "may need earlier tests in order to pass" in caveat
    assert run.failure_of("test_independent")["caveats"] == []


@pytest.mark.slow
def test_expected_call_of_a_mock_fits_only_the_whole_input(project):
    project.write(
        """
        from unittest import mock
        import app

        def test_it():
            query = mock.Mock()
            app.order(query, ["-name", "age", "-city", "street", "number"])
            query.order_by.assert_called_once_with("-name", "age", "-city", "street", "number")
        """,
        app="""
        import os
        def order(query, fields):
            cut = 1 if "FIXED" in os.environ else 2
            if fields:
                query.order_by(*("-" + f[cut:] if f[:1] == "-" else f for f in fields))
        """,
    )
    project.assert_faithful(project.minimize().failure)


def test_condition_that_no_variant_met_is_declined(project):
    project.write(
        """
        @pytest.mark.parametrize("names", [["Ada", "Grace", "Edsger"]])
        def test_it(names):
            assert (names[0] + " ".join(names[1:])).lower().count("Grace")
        """
    )
    assert project.minimize("--minimize-only=inputs").failure["status"] == "declined"


@pytest.mark.slow
def test_output_that_only_lacks_words_is_not_shrunk(project):
    project.write(
        """
        import app

        def test_it():
            schema = app.create(["id", "name", "age", "city"], required={"name", "nickname"})
            assert "name TEXT NOT NULL" in schema
        """,
        app="""
        import os
        def create(columns, required):
            required = required if "FIXED" in os.environ else ()
            lines = [c + " TEXT" + " NOT NULL" * (c in required) for c in columns]
            return "\\n".join([lines[0], *lines[1:]])
        """,
    )
    project.assert_faithful(project.minimize().failure)


@pytest.mark.slow
def test_columns_of_a_table_of_cases_are_no_property(project):
    project.write(
        """
        import app

        def test_it():
            one, two = 1, 2
            cases = [({"wanted": "first", "order": "as they were given"}, [one]),
                     ({"wanted": "second", "order": "as they were given"}, [two])]
            for query, expected in cases:
                assert app.select(query) == expected
        """,
        app="""
        import os
        def select(query):
            known = {"first": [1], "second": [2] if "FIXED" in os.environ else [1, 2]}
            return known.get(query.get("wanted"), [1, 2])
        """,
    )
    run = project.minimize()
    assert "first" not in run.summary_of()
    project.assert_faithful(run.failure)


def test_inferred_value_has_its_caveat_also_where_only_an_argument_went(project):
    project.write(
        """
        from app import Field

        def test_it():
            choices = list("abc")
            field = Field(choices=choices)
            assert field == ["label", "a", "b", "c"]
        """,
        app="""
        class Field:
            def __new__(cls, choices=()):
                return ["wrong label", *choices]
        """,
    )
    run = project.minimize()
    assert run.steps()[-1] == 'assert field == ["label"]  # expected value inferred'
    assert "is inferred" in run.failure["caveats"][0]


def test_name_in_a_list_is_shown_whole(project):
    project.write(
        """
        import app

        def test_it():
            app.order(["age", "-phone", "name"])
        """,
        app="""
        import os
        def order(columns):
            for column in columns:
                if column.startswith("-") and "FIXED" not in os.environ:
                    raise TypeError
                assert column.lstrip("-") in ("age", "phone", "name")
        """,
    )
    run = project.minimize()
    assert run.steps() == ['app.order(["-phone"])']
    project.assert_faithful(run.failure)


def test_text_stays_whole_if_all_other_inputs_are_refused_too(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("name", ["create_app()"])
        def test_it(name):
            app.locate(name)
        """,
        app="""
        def locate(name):
            if name.endswith("()"):
                raise LookupError("not a simple name")
            raise LookupError(name)
        """,
    )
    assert project.minimize("--minimize-only=inputs").shown() == "name = 'create_app()'"


def test_text_stays_whole_if_the_code_refuses_its_parts_alike(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("text", ["(one)[two](three)"])
        def test_it(text):
            app.parse(text)
        """,
        app="""
        class Unexpected(Exception): pass
        def parse(text):
            if text and not text.startswith("("):
                raise Unexpected("no opening")
            if "]" in text:
                raise Unexpected("stray bracket")
        """,
    )
    assert project.minimize("--minimize-only=inputs").shown() == "text = '(one)[two](three)'"


def test_options_stay_whole_if_no_twin_passes(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("options", [{"literal": True, "multiline": True}])
        def test_it(options):
            app.string(**options)
        """,
        app="""
        class InvalidString(Exception): pass
        def string(literal=False, multiline=False):
            if literal: raise InvalidString
        """,
    )
    assert (
        project.minimize("--minimize-only=inputs").shown()
        == "options = {'literal': True, 'multiline': True}"
    )


def test_value_stays_whole_if_no_variant_passes_its_check(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("name", ["a rather long name for a report"])
        def test_it(name):
            assert name + "!" in app.announce(name)
        """,
        app="def announce(name): return name[3] + '.'",
    )
    assert project.minimize().shown() == "name = 'a rather long name for a report'"


@pytest.mark.parametrize(
    "check",
    [
        "assert answer.exit_code == 1",
        "assert answer.exit_code != 0, 'it went through'",
        "unittest.TestCase().assertEqual(400, answer.status_code)",
    ],
)
def test_input_that_should_be_refused_stays_whole(project, check):
    project.write(
        f"""
        import unittest
        import app

        @pytest.mark.parametrize("script", ["begin; insert a row; insert another; commit; end"])
        def test_it(script):
            answer = app.rehearse(script)
            {check}
        """,
        app="""
        import os, types
        def rehearse(script):
            code = int(script[:1] != "b" or ("commit" in script and "FIXED" in os.environ))
            return types.SimpleNamespace(exit_code=code, status_code=400 if code else 200)
        """,
    )
    failure = project.minimize().failure
    assert failure["status"] == "declined"
    assert "is also let through" in failure["reason"]


def test_expected_dataclass_is_rebuilt(project):
    project.write(
        """
        import app

        def test_it():
            done = app.run(["create", "alter", "compact", "index"], stop="alter")
            assert done == app.Outcome(applied=["create"], skipped=["compact"])
        """,
        app="""
        import dataclasses, os
        @dataclasses.dataclass
        class Outcome:
            applied: list
            skipped: list
        def run(names, stop):
            end = names.index(stop) + ("FIXED" not in os.environ)
            return Outcome(names[:end], [name for name in names if name == "compact"])
        """,
    )
    project.assert_faithful(project.minimize().failure)


def test_example_that_is_wrongly_refused_stays_as_it_is_written(project):
    project.write(
        """
        import app

        def test_it():
            app.clean([])
            assert app.clean([1, 2]) == (1, 2)
        """,
        app="""
        import os
        class ValidationError(Exception): pass
        def clean(pair):
            if pair and len(pair) != (2 if "FIXED" in os.environ else 3):
                raise ValidationError("expected two values")
            return tuple(pair)
        """,
    )
    run = project.minimize()
    assert run.steps() == ["app.clean([1, 2])"]
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_arguments_of_what_a_loop_runs_over_are_no_rows(project):
    project.write(
        """
        import app

        def test_it():
            for spec in app.specs(["*", "!keep"]):
                assert len(spec.ignored(["junk", "keep"])) == 1
                assert spec.rules
        """,
        app="""
        import os

        class Spec:
            def __init__(self, rules): self.rules = rules
            def ignored(self, names):
                kept = [rule[1:] for rule in self.rules if "FIXED" in os.environ]
                return [name for name in names if "*" in self.rules and name not in kept]

        def specs(rules): return [Spec(rules), Spec(rules[::-1])]
        """,
    )
    failure = project.minimize().failure
    assert '["*", "!keep"]' in failure["reproduction"]["text"]
    project.assert_faithful(failure)


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 80])
def test_example_beside_its_check_shrinks_only_with_two_healthy_siblings(project, count):
    choices = [f"choice no. {n}" for n in range(count)]
    project.write(
        f"import app\ndef test_it():\n    rows = {choices}\n    assert app.status(rows) == 200",
        app="def status(choices): return 400 if 'choice no. 1' in choices else 200",
    )
    failure = project.minimize().failure
    is_whole = "choice no. 0" in failure["reproduction"]["text"]
    assert (is_whole, failure["caveats"]) == (count == 2, [])


@pytest.mark.slow
@pytest.mark.parametrize("length", [20, 2000])
def test_text_stays_whole_where_any_other_is_refused_too(project, length):
    project.write(
        f"""
        import app

        @pytest.mark.parametrize("url", ["ftp://" + "h" * {length}], ids=[""])
        def test_accepted(url):
            app.check(url)
        """,
        app="""
        import os

        class ValidationError(Exception): pass

        def check(url):
            if url and not ("://" in url and "FIXED" in os.environ):
                raise ValidationError
        """,
    )
    run = project.minimize()
    assert run.failure["caveats"] == []
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_example_of_a_round_trip_keeps_the_part_that_comes_back_wrong(project):
    project.write(
        """
        import app

        def test_form():
            data = [{"street": "A long and winding road, which leads to no door at all"}]
            assert app.filled(data) == data
        """,
        app="""
        import os

        def filled(rows):
            return [{"street": r.get("street") if "FIXED" in os.environ else None} for r in rows]
        """,
    )
    project.assert_faithful(project.minimize().failure)


@pytest.mark.slow
def test_helper_that_tidies_the_output_stays_whole_under_an_inferred_value(project):
    project.write(
        """
        import app

        def tidied(text):
            lines = []
            for line in text.splitlines():
                lines.append(line.strip())
            return "\\n".join(lines) + "\\n"

        def test_it():
            assert tidied(app.page()) == "".join(f"line {n}\\n" for n in range(20))
        """,
        app="""
        import os

        def page():
            lines = [f"line {n}" for n in range(20)]
            return "\\n".join(lines if "FIXED" in os.environ else [*lines[:9], "^^^", *lines[9:]])
        """,
    )
    failure = project.minimize().failure
    assert failure["status"] in ("minimal", "declined", "skipped")
    if failure["command"]:
        project.assert_faithful(failure)
