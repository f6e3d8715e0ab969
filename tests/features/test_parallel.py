"""--minimize-jobs: several runners give the result of one."""

import pytest

from harness import ONE_CULPRIT, posix_only

SCATTERED = """
import os, random, time

@pytest.mark.parametrize("rows", [list(range(1, 120))], ids=["big"])
def test_rows(rows, tmp_path, request):
    spy.note((os.environ.get("PYTEST_XDIST_WORKER"), str(tmp_path.parent)))
    time.sleep(random.SystemRandom().random() / 200)
    {extra}
    if {{5, 50}} <= set(rows) or {{60, 110}} <= set(rows):
        raise LookupError
"""


@pytest.mark.slow
def test_result_does_not_depend_on_who_answers_first_and_each_runner_has_its_own(
    project, isolation
):
    project.write(SCATTERED.format(extra=""))
    results = set()
    for folder in "ab":
        run = project.minimize(
            "--minimize-jobs=3", "--minimize-only=inputs", f"--minimize-dir={folder}"
        )
        results.add(run.shown())
    assert results in ({"rows = [5, 50]"}, {"rows = [60, 110]"})
    if isolation == "none":
        assert "went on with one runner" in run.failure["warnings"][0]
        return
    roots = {root: worker for worker, root in map(eval, project.calls)}
    assert {*roots.items()} == {(root, worker) for worker, root in map(eval, project.calls)}
    assert (set(roots.values()), run.failure["warnings"]) == ({None, "gw1", "gw2"}, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "why"),
    [
        ("assert 'PYTEST_XDIST_WORKER' not in os.environ", "went another way in 2 of 3"),
        ("open('shared.txt', 'w').close()", "every runner would write"),
    ],
    ids=["unreliable", "shared-file"],
)
def test_test_that_cannot_stand_company_gets_one_runner(project, extra, why):
    project.write(SCATTERED.format(extra=extra))
    failure = project.minimize("--minimize-jobs=3", "--minimize-only=inputs").failure
    assert failure["status"] == "minimal"
    assert why in failure["warnings"][0]


@pytest.mark.slow
def test_files_of_made_up_workers_do_not_stay(project):
    worker = "getattr(request.config, 'workerinput', {}).get('workerid')"
    project.write(SCATTERED.format(extra=f"open('db-%s' % {worker}, 'w').close()"))
    run = project.minimize("--minimize-jobs=3", "--minimize-only=inputs")
    assert (run.failure["warnings"], "guard" in run.told) == ([], False)
    assert [file.name for file in project.path.glob("db-*")] == ["db-None"]


@posix_only
@pytest.mark.slow
def test_silent_and_dying_runners_do_not_end_the_search(project):
    mishaps = "len(rows) == 0 and time.sleep(600); len(rows) in range(70, 100) and os._exit(3)"
    project.write(SCATTERED.format(extra=mishaps))
    run = project.minimize("--minimize-jobs=4", "--minimize-only=inputs")
    assert run.failure["status"] == "minimal"
    assert run.shown() in ("rows = [5, 50]", "rows = [60, 110]")


@pytest.mark.parametrize("ini", ["minimize_jobs = 2", 'minimize_jobs = "auto"'])
@pytest.mark.skipif(pytest.version_tuple < (9,), reason="needs native TOML")
def test_jobs_in_toml_is_a_number_or_a_word(project, ini):
    project.write(ONE_CULPRIT.replace("77", "777"))
    (project.path / "pytest.ini").unlink()
    (project.path / "pytest.toml").write_text(f"[pytest]\n{ini}\n")
    assert project.minimize().code == 0
