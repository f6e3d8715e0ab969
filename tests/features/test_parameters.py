"""Parameters of every origin shrink, wherever the reruns happen."""

import pytest

from harness import ONE_CULPRIT, any_values


def test_summary_shows_the_smallest_input_and_a_faithful_command(project, isolation):
    project.write(ONE_CULPRIT)
    run = project.minimize()
    assert (run.code, run.failure["status"], run.failure["caveats"]) == (1, "minimal", [])
    assert "rows = [77]  # 200 -> 1 item" in run.output
    assert "LookupError at test_it.py:" in run.output
    assert f"\n  {run.failure['command']}\n" in run.output
    assert run.failure["reruns"] == len(project.calls) - 1 < 50
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_parameters_of_every_origin(project, isolation):
    project.write(
        """
        BIG = list(range(40))

        def check(rows):
            if 7 in rows:
                raise LookupError

        def pytest_generate_tests(metafunc):
            if "generated" in metafunc.fixturenames:
                metafunc.parametrize("generated", [BIG])

        def test_generated(generated):
            check(generated)

        @pytest.fixture
        def table(request):
            check(request.param)

        @pytest.mark.parametrize("table", [BIG], indirect=True)
        def test_indirect(table):
            pass

        @pytest.fixture(scope="session", params=[BIG])
        def shared(request):
            return {"rows": request.param}

        def test_session(shared):
            check(shared["rows"])

        @pytest.fixture(params=[BIG])
        def torn(request):
            yield
            check(request.param)

        class TestClass:
            def test_teardown(self, torn):
                assert not hasattr(self, "seen")
                self.seen = True
        """
    )
    run = project.minimize("--minimize-duplicates")
    assert run.shown("test_generated") == "generated = [7]"
    assert run.shown("test_indirect") == "table = [7]"
    assert run.shown("test_session") == "shared = [7]"
    assert run.shown("TestClass") == "torn = [7]"
    assert "LookupError in setup" in run.summary_of("test_indirect")
    assert "LookupError in teardown" in run.summary_of("TestClass")


@pytest.mark.slow
def test_teardown_of_a_module_fixture(project, isolation):
    project.write(
        """
        @pytest.fixture(scope="module", params=[list(range(16))])
        def store(request):
            yield
            if 7 in request.param:
                raise LookupError

        def test_store(store):
            pass
        """
    )
    assert project.minimize().shown() == "store = [7]"


@any_values
def test_several_parameters_shrink_together(project):
    project.write(
        """
        @pytest.mark.parametrize("labels", [tuple("abcdef")])
        @pytest.mark.parametrize("xs, ys", [(list(range(300)), list(range(300, 600)))])
        def test_pairs(xs, ys, labels):
            for x, y in zip(xs, ys, strict=True):
                if (x, y) == (17, 317):
                    raise LookupError
        """
    )
    run = project.minimize()
    assert run.shown() == "xs = [17]\nys = [317]"
    assert "# labels: not needed" in run.told
    assert run.failure["reruns"] < 100


@pytest.mark.slow
def test_function_fixtures_are_fresh_and_higher_scopes_stay_alive(project, isolation):
    project.write(
        """
        @pytest.fixture(scope="session", params=[{"engine": "sqlite"}])
        def server(request):
            spy.note("server")
            yield object()

        @pytest.fixture
        def inbox(server):
            return []

        @pytest.mark.minimize(keep="server")
        @pytest.mark.parametrize("rows", [list(range(200))])
        def test_rows(inbox, rows):
            assert not inbox
            inbox.extend(rows)
            assert 77 not in inbox
        """
    )
    assert project.minimize().shown() == "rows = [77]"
    assert len(project.calls) == 6  # the real run, search, confirmation, command and two files


def test_every_rerun_gets_unmutated_values(project, isolation):
    project.write(
        """
        SENTINEL = object()

        class Counter:
            uses = 0

        @pytest.mark.parametrize(
            "jobs, counter", [([{"n": n, "tag": SENTINEL} for n in range(30)], Counter())]
        )
        def test_drain(jobs, counter):
            counter.uses += 1
            assert counter.uses == 1
            while jobs:
                job = jobs.pop()
                if job.pop("tag") is SENTINEL and job.pop("n") == 9:
                    raise LookupError
        """
    )
    run = project.minimize()
    assert run.shown() == "jobs = [{'n': 9, 'tag': <opaque object object>}]"
    assert "# counter: left whole (a Counter cannot be taken apart; " in run.told
    assert "set up afresh" not in run.told


@pytest.mark.slow
def test_input_whose_identity_matters_is_left_whole(project):
    project.write(
        """
        TABLE = [1, 2, 3]

        @pytest.mark.parametrize("table, rows", [(TABLE, list(range(30)))])
        def test_rows(table, rows):
            assert not (table is TABLE and 7 in rows)
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = [7]"
    assert "table: left whole (a rebuilt copy does not fail in the same way; " in run.told


def test_timeouts_and_tolerances_are_never_shrunk(project):
    project.write(
        """
        @pytest.mark.parametrize("errors, tolerance", [([1, 2, 900, 3], 500)])
        def test_close(errors, tolerance):
            assert all(error < tolerance for error in errors)
        """
    )
    assert project.minimize().shown() == "errors = [500]"


@pytest.mark.slow
def test_id_that_is_new_in_every_run_still_replays(project):
    project.write(ONE_CULPRIT.replace('"big"', "os.urandom(8).hex()"))
    project.assert_faithful(project.minimize().failure)


@pytest.mark.slow
def test_array_of_variable_strings(project):
    pytest.importorskip("numpy", minversion="2")
    project.write(
        """
        import numpy

        def array(**options):
            return numpy.array(["a", "bb", "c"], dtype=numpy.dtypes.StringDType(**options))

        @pytest.mark.parametrize("names, others", [(array(), array(na_object=None))])
        def test_names(names, others):
            assert "bb" not in names.tolist() or not len(others)
        """
    )
    run = project.minimize()
    assert "names = array(['bb'], dtype='T')" in run.output
    assert "others: left whole" in run.told
