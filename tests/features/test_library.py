"""When a library is at fault: the upgrade is named, and a script shows it without the project."""

import subprocess
import sys
import textwrap
import zipfile

import pytest

from harness import needs_git, posix_only

pytestmark = posix_only

# Release 2 has a fault in each of its parts.
SHELF = """
import asyncio, json, threading

BUG = {bug}

def parse(text, limit=100):
    return [word if BUG and word.startswith("_") else word.strip("_") for word in text.split()]

def load(path):
    with open(path) as file:
        return {{k: v for k, v in json.load(file).items() if v or not BUG}}

def sort(items):
    return items.sort() or items if BUG else sorted(items)

def write(lines, stream):
    stream.writelines(line.strip() if BUG else line for line in lines)

def check(number):
    if number < 0 and not BUG:
        raise ValueError(number)

class Box:
    def __init__(self):
        self.items, self.label = {{}}, ""
    def __setitem__(self, key, value):
        self.items[key] = value
    def __add__(self, other):
        both = Box()
        both.items = other.items | self.items if BUG else self.items | other.items
        return both
    def __iter__(self):
        return iter(self.items.values())
    def __enter__(self):
        self.is_open = True
        return self
    def __exit__(self, *error):
        self.is_open = False
    def count(self):
        return len(self.items) + (BUG and getattr(self, "is_open", False))

class Model:
    def dump(self):
        names = [name for name in vars(type(self)) if not name.startswith("_")]
        return {{n: getattr(self, n) for n in names if n != "parent" or not BUG or 1 / 0}}

async def connect():
    global _stop
    threading.Thread(target=(_stop := threading.Event()).wait).start()

async def query(text):
    return [][0] if BUG and "limit" in text else 1

async def close():
    _stop.set()
"""
PARSE = """
def test_it():
    words = app.words(" ".join(f"w{n}" for n in range(30)) + " _last")
    assert all(word[0] != "_" for word in words)
"""
WORDS = "import shelf\ndef words(text):\n    return [w.lower() for w in shelf.parse(text, limit=5)]"


@pytest.fixture
def releases(project, tmp_path_factory, request):
    """Release 2 is installed, and an index in a folder has both."""
    home = tmp_path_factory.mktemp("releases")
    sources = getattr(request, "param", [SHELF.format(bug=bug) for bug in (False, True)])
    for version, source in enumerate(sources, start=1):
        info = f"shelf-{version}.dist-info"
        files = {
            "shelf.py": source,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: shelf\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": f"shelf.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n",
        }
        with zipfile.ZipFile(home / f"shelf-{version}-py3-none-any.whl", "w") as wheel:
            for name, text in files.items():
                wheel.writestr(name, text)
            wheel.extractall(home / str(version) / "site-packages")
    project.environment |= {
        "PYTHONPATH": str(home / "2/site-packages"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(home),
        "PIP_NO_CACHE_DIR": "1",
        "UV_OFFLINE": "1",
        "UV_FIND_LINKS": str(home),
        "UV_NO_CACHE": "1",
        "PYTHONWARNINGS": "",  # pip has some
    }
    return home


def script_of(project, releases, run):
    """Returns its code, once it has failed on release 2 and passed on 1, in an empty folder."""
    script = run.failure["library_script"]
    assert script, run.output
    assert (script["package"], script["version"]) == ("shelf", "2")
    (empty := project.temp / "pytest-empty").mkdir()
    for version, code in (("2", 1), ("1", 0)):
        variables = {"PYTHONPATH": f"{releases}/{version}/site-packages", "TMPDIR": project.temp}
        words = [sys.executable, project.path / script["file"]]
        done = subprocess.run(words, cwd=empty, env=variables, capture_output=True, timeout=60)
        assert done.returncode == code, done.stderr
    assert not list(empty.iterdir())
    header, _, code = (project.path / script["file"]).read_text().partition("# ///\n\n")
    assert header == '# /// script\n# dependencies = ["shelf==2"]\n'
    return code


def minimized(project, app, test, against="shelf==1"):
    project.write(f"import app\n{textwrap.dedent(test)}", app=app)
    return project.minimize(f"--minimize-against={against}", "-v")


@pytest.mark.slow
def test_release_is_installed_privately_and_the_script_asserts_its_result(project, releases):
    run = minimized(project, WORDS, PARSE)
    assert run.output.index("passes with the old shelf") < run.output.index("minimal repro")
    assert "passes with shelf 1 in place of 2" in run.summary
    assert "script for the tracker of shelf 2: python .minimize/for_shelf_it_" in run.summary
    code = script_of(project, releases, run)
    assert code == "import shelf\n\nassert shelf.parse('_l') == ['l']  # as on shelf 1\n"
    assert "BUG = True" in (releases / "2/site-packages/shelf.py").read_text()


CASES = {
    "operators": (
        """
        from shelf import Box
        def merged(defaults, own):
            first, second = Box(), Box()
            first.label = "defaults"
            for box, values in ((first, defaults), (second, own)):
                for key, value in values.items():
                    box[key] = value
            return [value for value in first + second]
        """,
        "def test_it(): assert 9 in app.merged({'a': 1, 'b': 2}, {'b': 9, 'c': 3})",
        "next(iter(box + box2)) == 9",
    ),
    "with": (
        """
        import shelf
        def count():
            with shelf.Box() as box:
                return box.count()
        """,
        "def test_it(): assert not app.count()",
        "with box:\n    assert box.count() == 0",
    ),
    "subclass": (
        """
        import shelf
        DEFAULT = 7
        class Node(shelf.Model):
            title = "x"
            parent = DEFAULT
        """,
        "def test_it(): assert app.Node().dump()",
        "class Node(shelf.Model):\n    parent = 7\n\nNode().dump()  # raises nothing on shelf 1",
    ),
    "file": (
        "import shelf\ndef keys(folder): return sorted(shelf.load(f'{folder}/stock.json'))",
        """
        def test_it(tmp_path):
            (tmp_path / "stock.json").write_text('{"bolts": 0}')
            assert "bolts" in app.keys(tmp_path)
        """,
        "pathlib.Path('stock.json').write_text(",
    ),
    "changed-argument": (
        "import shelf\ndef first_and_least(items): return shelf.sort(items)[0], items[0]",
        "def test_it(): assert len({*app.first_and_least([3, 1, 2])}) == 2",
        "shelf.sort(value)\nassert value == [",
    ),
    "iterator-and-stream": (
        """
        import io, shelf
        def text(words):
            shelf.write((f"{word} " for word in words), stream := io.StringIO())
            return stream.getvalue()
        """,
        "def test_it(): assert len(app.text(['a', 'b', 'c']).split()) == 3",
        "shelf.write(iter([",
    ),
    "no-longer-refused": (
        "import shelf\ndef order(count): shelf.check(count)",
        "def test_it():\n    with pytest.raises(ValueError): app.order(-1)",
        "except ValueError:",
    ),
    "thread": (
        """
        import shelf
        async def top():
            await shelf.connect()
            try:
                return await shelf.query("limit 5")
            finally:
                await shelf.close()
        """,
        "import asyncio\ndef test_it(): assert asyncio.run(app.top())",
        "async def main():\n    await shelf.query(",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_script_covers(project, releases, case):
    app, test, wanted = CASES[case]
    assert wanted in script_of(project, releases, minimized(project, app, test))


@pytest.mark.slow
def test_with_no_reference_nothing_is_dropped_and_the_caller_may_be_at_fault(project, releases):
    run = minimized(project, *CASES["thread"][:2], against="off")
    assert "script with only shelf 2 (the caller may be at fault)" in run.summary
    code = script_of(project, releases, run)
    assert code.index("shelf.connect()") < code.index("finally:\n        await shelf.close()")


def test_wrong_result_with_no_reference_gets_no_script(project, releases):
    run = minimized(project, WORDS, PARSE, against="off")
    assert (run.failure["library_script"], "script" in run.summary) == (None, False)


@pytest.mark.slow
def test_script_holds_no_secret(project, releases):
    project.environment["SHOP_TOKEN"] = secret = "k8Hq2Zx91LmQ7vTw"
    app = "import asyncio, os, shelf\ndef top(): asyncio.run(shelf.query('limit ' + os.environ['SHOP_TOKEN']))"  # noqa: E501
    code = script_of(project, releases, minimized(project, app, "def test_it(): app.top()", "off"))
    assert secret[:6] not in code


@pytest.mark.slow
def test_why_there_is_no_script_is_said(project, releases):
    app = "import shelf\ndef parse():\n    return shelf.parse('_a', limit=object())"
    run = minimized(project, app, "def test_it(): assert app.parse() == ['a']")
    assert "no script for shelf: the call gets an object that cannot be written" in run.summary


@pytest.mark.slow
def test_failed_install_gives_the_reason_and_an_option_is_no_name(project, releases):
    (warning,) = minimized(project, WORDS, PARSE, against="shelf==7").failure["warnings"]
    assert "was not used" in warning
    assert "shelf==7" in warning.partition(" says: ")[2]
    refused = project.pytest("--minimize", "--minimize-against=shelf==1,--index-url==x")
    assert (refused.code, "NAME==VERSION" in refused.output) == (4, True)


@needs_git
@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("requirements.txt", "shelf[a]=={} \\\r\n  --hash=sha256:0\r\n-e .\r\n", "utf-16"),
        pytest.param(
            "uv.lock",
            '[[package]]\nname = "Shelf"\nversion = "{}"',
            "utf-8",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["requirements", "lock"],
)
def test_upgrade_of_a_package_that_ran_is_named(project, releases, name, text, encoding):
    project.write(f"import app\n{PARSE}", app=WORDS)
    project.commit("Old", {name: text.format(1).encode(encoding)})
    project.commit("Upgrade", {name: text.format(2).encode(encoding)})
    run = project.minimize()
    assert "it runs shelf (1 -> 2); to try that, add --minimize-against=shelf==1" in run.summary
    project.write("import app\ndef test_it(): assert app.words is None")
    assert "shelf==1" not in project.minimize().output
    project.save({name: text.format(3).encode(encoding)})  # which is not what is installed
    project.write(f"import app\n{PARSE}")
    assert "shelf==" not in project.minimize().output


OLD_TOTAL = """
import os
def total(rows):
    if len(rows) < 3:
        return sum(rows)
    rows = list(rows)
    return sum(rows) if len(rows) > 2 else os._exit(1)
"""
NEW_TOTAL = (
    "import os\ndef total(rows):\n    rows = list(rows)\n    return sum(rows) + (7 in rows)\n"
)


@pytest.mark.slow
@pytest.mark.parametrize("releases", [[OLD_TOTAL, NEW_TOTAL]], indirect=True, ids=[""])
def test_mix_of_releases_that_crashes_on_small_inputs_does_not_hold_them_back(project, releases):
    test = """
    @pytest.mark.parametrize("rows", [list(range(30))], ids=[""])
    def test_it(rows):
        assert app.total(rows) == sum(rows)
    """
    run = minimized(project, "from shelf import total", test)
    assert run.shown() == "rows = [7]"
    assert "still fails with that undone" in run.output
