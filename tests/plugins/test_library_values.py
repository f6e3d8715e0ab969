"""The values and files of other libraries, and their readers in native code."""

import subprocess
import sys

import pytest

APP = """
import os

def check(names):
    if "bad" in list(names) and "FIXED" not in os.environ:
        raise LookupError("bad name")
"""
NAMES = '[*map(str, range(50)), "bad", "last"]'
COLUMNS = f'{{"id": range(52), "name": {NAMES}, "tags": [["a"]] * 52}}'


@pytest.mark.parametrize(
    ("module", "value", "names", "shown"),
    [
        ("polars", f"polars.DataFrame({COLUMNS})", 'data["name"]', '{"name": ["bad"]}'),
        ("pyarrow", f"pyarrow.table({COLUMNS})", 'data["name"].to_pylist()', '{"name": ["bad"]}'),
        ("networkx", f"networkx.path_graph({NAMES})", "data", '"bad", {})])'),
        (
            "PIL.Image",
            "PIL.Image.frombytes('L', (16, 16), bytes(range(256)))",
            "['bad' for pixel in data.tobytes() if pixel == 65]",
            'frombytes("L", (16, 1), b"@ABCDEFGHIJKLMNO")',
        ),
    ],
)
def test_a_value_of_a_library(project, using, module, value, names, shown):
    using(module.partition(".")[0])
    project.write(
        f"""
        import app, {module}

        @pytest.fixture
        def data():
            return {value}

        def test_data(data):
            app.check({names})
        """,
        app=APP,
    )
    text = project.standalone(project.minimize().failure)
    assert shown in text.replace('("bad", "", {})])', '"bad", {})])')


@pytest.mark.parametrize(
    ("module", "writing", "reading"),
    [
        (
            "polars",
            f"polars.DataFrame({COLUMNS}).write_parquet(P)",
            'polars.read_parquet(P)["name"]',
        ),
        (
            "polars",
            f"polars.DataFrame(dict(name={NAMES})).write_csv(P)",
            'polars.read_csv(P)["name"]',
        ),
        (
            "pyarrow.parquet",
            f"pyarrow.parquet.write_table(pyarrow.table({COLUMNS}), P)",
            'pyarrow.parquet.read_table(P)["name"].to_pylist()',
        ),
        (
            "lxml.etree",
            f"open(P, 'w').write('<a>%s</a>' % ''.join(map('<b>{{}}</b>'.format, {NAMES})))",
            "lxml.etree.parse(P).getroot().itertext()",
        ),
    ],
)
def test_a_file_that_native_code_reads(project, using, module, writing, reading):
    using(module.partition(".")[0])
    program = f"import {module}; P = 'names.data'; {writing}"
    subprocess.run([sys.executable, "-c", program], cwd=project.path, check=True)
    project.write(
        "import app\ndef test_file():\n    app.load('names')",
        app=f"{APP}\nimport {module}\ndef load(name):\n"
        f"    P = os.path.join('.', name + '.data')\n    check({reading})",
    )
    text = project.standalone(project.minimize().failure)
    assert "bad" in text
    assert "last" not in text


@pytest.mark.parametrize(
    "work",
    [
        "pathlib.Path(FILE).write_text('\\n'.join(map(str, ['n', 0, *rows])))",
        "polars.DataFrame({'n': [0, *rows]}).write_csv(FILE)",
    ],
    ids=["python", "native"],
)
def test_native_code_reads_and_writes_the_private_copy(project, isolation, work):
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows", [list(range(1, 9))])
        def test_it(rows):
            app.check(rows)
        """,
        app=f"""
        import os, pathlib, polars
        FILE = "rows.csv"

        def check(rows):
            {work}
            if 7 in polars.read_csv(FILE)["n"] and "FIXED" not in os.environ:
                raise LookupError
        """,
    )
    run = project.minimize()
    assert run.shown() == "rows = [7]"
    project.assert_faithful(run.failure)
    assert (project.path / "rows.csv").read_text().split() == ["n", *map(str, range(9))]
