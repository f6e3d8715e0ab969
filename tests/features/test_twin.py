"""With no reference, a result keeps what the code behind the failure needs, and invents nothing."""

import zipfile

import pytest

PARCELS = """
    import os

    def postage(parcels):
        total = 0
        for parcel in parcels:
            grams = parcel["grams"]
            total += (grams or 0 if "FIXED" in os.environ else grams) // 100
            total += {"Oslo": 1, "Bergen": 2}[parcel["town"]]
        return total
    """
ON_PARCELS = """
    import app

    PARCELS = [
        {"town": ("Oslo", "Bergen")[n % 2], "grams": None if n == 40 else 100 + n, "note": f"p{n}"}
        for n in range(90)
    ]

    @pytest.mark.parametrize("parcels", [PARCELS], ids=["all"])
    def test_postage(parcels):
        app.postage(parcels)
    """


def test_field_that_is_read_after_the_failure_stays(project):
    project.write(ON_PARCELS, app=PARCELS)
    run = project.minimize()
    assert run.shown() == "parcels = [{'town': 'Oslo', 'grams': None}]"
    assert (run.failure["caveats"], run.failure["reruns"] < 90) == ([], True)
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_with_a_rule_everything_may_shrink(project):
    marked = ON_PARCELS.replace("def test", "@pytest.mark.minimize(valid=bool)\n    def test")
    project.write(marked.replace("valid=bool", "valid=lambda parcels: True"), app=PARCELS)
    assert project.minimize().shown() == "parcels = [{'grams': None}]"


@pytest.mark.parametrize(
    ("value", "body"),
    [
        ("8080", "int(text) if fixed else text + 1"),
        pytest.param(
            "(1,200.00)",
            "text[:1] == '(' and float(text[1:-1].replace(',' * fixed, ''))",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_text_that_sets_the_failure_off_is_not_cut(project, value, body):
    project.write(
        f"""
        import app

        @pytest.mark.parametrize("texts", [[None] * 30 + [{value!r}] + [None] * 30], ids=["all"])
        def test_it(texts):
            for text in filter(None, texts):
                app.read(text)
        """,
        app=f"import os\nfixed = 'FIXED' in os.environ\ndef read(text): return {body}",
    )
    run = project.minimize()
    assert run.shown() == f"texts = [{value!r}]"
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_number_moves_to_a_boundary_that_was_seen(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("count", [4321])
        def test_it(count):
            app.pack(count)
        """,
        app="def pack(count): return [0] * 10 if count < 10 else [][0]",
    )
    assert project.minimize().shown() == "count = 10"


@pytest.mark.slow
def test_element_that_supplies_the_expected_value_stays(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("prices", [[*range(50, 90), 5, *range(90, 120), 0]], ids=["all"])
        def test_it(prices):
            assert app.cheapest(prices) == 5
        """,
        app="""
        import os
        def cheapest(prices):
            return min((p for p in prices if p or "FIXED" not in os.environ), default=None)
        """,
    )
    failure = project.minimize().failure
    if failure["command"]:
        project.assert_faithful(failure)
    assert failure["status"] in ("minimal", "declined")


@pytest.mark.slow
def test_refused_order_shrinks_to_its_bad_line(project):
    project.write(
        """
        import app

        LINES = [{"sku": f"A-{n}", "count": 12 if n == 33 else n % 5 + 1} for n in range(60)]

        @pytest.mark.parametrize("order", [{"customer": "Ada", "lines": LINES}], ids=["all"])
        def test_order(order):
            response = app.post(order)
            assert response.status_code == 201, response.body
        """,
        app="""
        import os
        from types import SimpleNamespace as Response

        def post(order):
            if not order.get("customer") or not order.get("lines"):
                return Response(status_code=422, body="incomplete")
            for line in order["lines"]:
                if not 0 < line.get("count", 0) <= (12 if "FIXED" in os.environ else 11):
                    return Response(status_code=422, body="bad count")
            return Response(status_code=201, body="")
        """,
    )
    run = project.minimize()
    assert run.shown().count("'count'") == 1
    assert "'count': 12" in run.shown()
    project.assert_faithful(run.failure)


@pytest.mark.slow
@pytest.mark.parametrize("handler", ["pass", "logging.exception('failed')"])
def test_exception_behind_a_status_is_part_of_the_failure(project, handler):
    project.write(
        """
        import app

        ROWS = [f'{{"share": {n - 20}}}' for n in range(50)]

        @pytest.mark.parametrize("body", ["[" + ",\\n".join(ROWS) + "]"], ids=["all"])
        @pytest.mark.minimize(valid=lambda body: bool(body))
        def test_page(body):
            assert app.post(body) == 200
        """,
        app=f"""
        import json, logging, os

        def post(body):
            try:
                for row in json.loads(body):
                    100 / (row["share"] or "FIXED" in os.environ)
            except Exception:
                {handler}
                return 500
            return 200
        """,
    )
    run = project.minimize()
    assert '"share":0' in run.shown().replace(" ", "")
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_what_the_real_failure_left_behind_is_no_cause(project, isolation):
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows", [list(range(40))], ids=["all"])
        def test_it(rows):
            app.export(rows)
        """,
        app="""
        import os, pathlib
        LOCK = pathlib.Path(__file__).with_name("export.lock")

        def export(rows):
            is_busy = LOCK.exists()
            LOCK.touch()
            if is_busy or (17 in rows and "FIXED" not in os.environ):
                raise RuntimeError("export failed")
            LOCK.unlink()
        """,
    )
    run = project.minimize()
    assert run.shown() == "rows = [17]"
    assert (project.path / "export.lock").exists()  # it is the user's, as pytest left it


@pytest.mark.slow
def test_error_of_the_teardown_may_vary(project):
    project.write(
        """
        import app

        @pytest.fixture
        def pool():
            yield
            spy.note()
            raise (OSError, TimeoutError, EOFError)[spy.count() % 3]

        @pytest.mark.parametrize("rows", [list(range(40))], ids=["all"])
        def test_it(pool, rows):
            app.load(rows)
        """,
        app="def load(rows): return [1 / (n - 17) for n in rows]",
    )
    run = project.minimize()
    assert (run.failures[0]["status"], run.shown()) == ("minimal", "rows = [17]")


@pytest.mark.slow
def test_rebuilt_expected_value_is_refused_if_it_needs_many_elements(project):
    project.write(
        """
        import app

        NAMES = [f"n{n}" for n in range(300)]

        @pytest.mark.parametrize("names, page", [(NAMES, [*NAMES[:100], "...", *NAMES[101:]])])
        def test_it(names, page):
            assert app.listing(names) == page
        """,
        app="def listing(names): return ['..' if n == 100 else e for n, e in enumerate(names)]",
    )
    assert project.minimize().failure["status"] == "declined"


@pytest.mark.slow
def test_kept_files_hold_the_small_form_of_a_file_that_the_code_finds(project):
    (project.path / "rates.txt").write_text("".join(f"{n - 77}\n" for n in range(400)))
    project.write(
        "import app\n\ndef test_rates():\n    app.inverted()",
        app="""
        import os, pathlib

        def inverted():
            text = pathlib.Path(__file__).with_name("rates.txt").read_text()
            return [1 / (int(line) or "FIXED" in os.environ) for line in text.split()]
        """,
    )
    text = project.standalone(project.minimize().failure)
    assert 'write_text("0\\n")' in text


@pytest.mark.slow
def test_kept_file_carries_the_setting_that_makes_a_warning_fail(project):
    project.environment["PYTHONWARNINGS"] = ""
    (project.path / "pytest.ini").write_text("[pytest]\nfilterwarnings = error::UserWarning\n")
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows", [list(range(40))], ids=["all"])
        def test_it(rows):
            app.load(rows)
        """,
        app="""
        import os, warnings

        def load(rows):
            if 17 in rows and "FIXED" not in os.environ:
                warnings.warn("odd row")
        """,
    )
    assert 'filterwarnings("error::UserWarning")' in project.standalone(project.minimize().failure)


@pytest.mark.slow
def test_arrays_of_an_npz_file_shrink(project):
    saving = "from numpy import *; savez('run.npz', times=arange(900), levels=arange(900) - 612)"
    assert project.finish(project.start_python("-c", saving, cwd=project.path)).code == 0
    project.write(
        """
        import app

        @pytest.mark.parametrize("file", ["run.npz"])
        def test_it(file):
            app.gains(file)
        """,
        app="""
        import os, numpy

        def gains(file):
            with numpy.load(file) as run:
                return [1 / (n or "FIXED" in os.environ) for n in run["levels"].tolist()]
        """,
    )
    text = project.standalone(project.minimize().failure)
    assert "numpy.savez(" in text
    assert len(text) < 600


@pytest.mark.slow
def test_generator_of_the_project_ends_as_written_out_elements(project):
    app = """
        def make(count):
            return [{{"id": n, "key": n % 110}} for n in range(count)]

        def index(rows):
            keys = [row["key"] for row in rows]
            if {}:
                raise KeyError("twice")
        """
    project.write("", app=app.format(False))
    project.commit("Index rows")
    project.write(
        """
        import app

        @pytest.mark.parametrize("count", [500])
        def test_it(count):
            app.index(app.make(count))
        """,
        app=app.format("len(set(keys)) < len(keys)"),
    )
    (step,) = project.minimize().steps()
    assert step.count('"key"') == 2


@pytest.mark.slow
def test_archive_stays_whole_if_any_part_of_it_is_refused_alike(project):
    with zipfile.ZipFile(project.path / "package.zip", "w") as archive:
        for name in ("a.txt", "b.txt", "INFO", "c.txt", "d.txt"):
            archive.writestr(name, "some text")
    project.write(
        "import app\n\ndef test_it():\n    app.load('package.zip')",
        app="""
        import os, zipfile

        def load(path):
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
            if names[0] and ("INFO" if "FIXED" in os.environ else "info") not in names:
                raise LookupError("no INFO")
        """,
    )
    project.assert_faithful(project.minimize().failure)


@pytest.mark.slow
def test_record_stays_whole_if_the_code_has_a_branch_for_its_bad_value(project):
    project.write(
        """
        import app

        ITEMS = [{"kind": ("letter", "box")[n % 2], "slots": 1} for n in range(20)]

        @pytest.mark.parametrize("items", [[*ITEMS, {"kind": "pallet", "slots": 2}]], ids=[""])
        def test_it(items):
            app.prices(items)
        """,
        app="""
        import os
        RATES = {"letter": 1, "box": 5} | ({"pallet": 9} if "FIXED" in os.environ else {})

        def prices(items):
            for item in items:
                rate = RATES[item["kind"]]
                if item["kind"] == "pallet":
                    rate *= item["slots"]
        """,
    )
    run = project.minimize()
    assert run.shown() == "items = [{'kind': 'pallet', 'slots': 2}]"
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_element_that_the_bad_value_refers_to_stays(project):
    project.write(
        """
        import app

        PAGES = [(f"page{n}", "page2#intro" if n == 9 else f"page{n // 2}") for n in range(16)]

        @pytest.mark.parametrize("pages", [[{"at": a, "to": b} for a, b in PAGES]], ids=[""])
        def test_it(pages):
            assert app.broken(pages) == []
        """,
        app="""
        import os

        def broken(pages):
            links = [p["to"].partition("#" if "FIXED" in os.environ else "?")[0] for p in pages]
            return [link for link in links if link not in [page["at"] for page in pages]]
        """,
    )
    run = project.minimize()
    assert "page7" not in run.shown()
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_values_stay_whole_if_healthy_ones_fail_behind_the_failure_once_they_are_cut(project):
    project.write(
        """
        import app

        PAIRS = [(f"+{n}", "(7)" if n == 7 else f"-{n}") for n in range(1, 12)]

        @pytest.mark.parametrize("rows", [[{"sum": s} for pair in PAIRS for s in pair]], ids=[""])
        def test_it(rows):
            app.post(rows)
        """,
        app="""
        def post(rows):
            sums = [int(row["sum"]) for row in rows]
            if sum(sums):
                raise ArithmeticError("it does not balance")
        """,
    )
    assert project.minimize().failure["status"] == "declined"


@pytest.mark.slow
@pytest.mark.parametrize(("needs", "status"), [("[]", "minimal"), ("[j{}]", "declined")])
def test_record_of_a_yaml_file_keeps_its_fields_and_the_records_that_it_needs(
    project, needs, status
):
    pytest.importorskip("yaml")
    project.write(
        "import app\ndef test_it():\n    app.plan()",
        app="""
        import os, pathlib, yaml

        def plan():
            jobs = yaml.safe_load(pathlib.Path("ci.yaml").read_text())["jobs"]
            times = [0 if "FIXED" in os.environ else job["time"] for job in jobs.values()]
            return [jobs[name] for job in jobs.values() for name in job["needs"]]
        """,
    )
    jobs = (
        f"  j{n}:\n    needs: {needs.format(n // 2)}\n" + f"    time: {n}\n" * (n != 9)
        for n in range(14)
    )
    project.save({"ci.yaml": "jobs:\n" + "".join(jobs)})
    failure = project.minimize().failure
    assert failure["status"] == status
    if failure["command"]:
        project.assert_faithful(failure)


@pytest.mark.slow
def test_elements_go_in_pairs_also_where_records_stay_whole(project):
    project.write(
        """
        import app

        TAGS = ["open", "open", "text", "close", "open", "text", "text", "close", "close"] * 4
        TAGS[20] = "bold"

        @pytest.mark.parametrize("tags", [[{"tag": tag} for tag in TAGS]], ids=[""])
        def test_it(tags):
            app.render(tags)
        """,
        app="""
        import os
        STEPS = {"open": 1, "close": -1, "text": 0}
        STYLES = ["bold"]

        def render(tags):
            depths = [0]
            for each in tags:
                depths.append(depths[-1] + STEPS.get(each["tag"], 0))
            if depths[-1] or min(depths) < 0:
                raise SyntaxError
            known = STEPS | ({"bold": 0} if "FIXED" in os.environ else {})
            return [known[each["tag"]] for each, depth in zip(tags, depths) if depth > 1]
        """,
    )
    run = project.minimize()
    assert run.shown().count("'tag'") == 5
    project.assert_faithful(run.failure)
