"""Drives the plugin as a user does: real pytest processes in a small project."""

import contextlib
import json
import os
import random
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

import pytest

try:
    import jsonschema
except ImportError:  # `tox -e bare` has only pytest
    jsonschema = None

SCHEMA = json.loads((Path(__file__).parents[1] / "docs" / "report.schema.json").read_text())

# With no reference, the search would not make up the values that such a test is about.
any_values = pytest.mark.usefixtures("with_any_values")

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

NOTE = re.compile(r"^ *spy\.note\(.*\)$", re.MULTILINE)  # as a step, it would be dropped
STEP = re.compile(r"(?:\S+:\d+)? +\| (.*)")

# A project imports this to log its calls. The file lies outside the project and is opened at
# import, so the guard leaves it alone.
SPY = """
import os
_path = os.environ["SPY_LOG"]
_log = os.open(_path, os.O_RDWR | os.O_APPEND | os.O_CREAT)

def note(value=""):
    os.write(_log, ascii(value).encode() + b"\\n")

def count():
    with open(_path) as calls:
        return len(calls.readlines())
"""


@dataclass
class Run:
    code: int
    output: str
    failures: list

    @property
    def failure(self):
        assert len(self.failures) == 1, self.output
        return self.failures[0]

    def failure_of(self, test):
        return next(f for f in self.failures if f["nodeid"].partition("[")[0].endswith(test))

    @property
    def statuses(self):
        return {f["nodeid"].partition("::")[2]: f["status"] for f in self.failures}

    @property
    def summary(self):
        ours = self.output.partition(" minimal reproductions ")[2].partition("\n")[2]
        return re.split(r"^=+ (?:short test summary|\d+ failed)", ours, flags=re.MULTILINE)[
            0
        ].strip()

    @property
    def told(self):
        """The output, and what only -v and the reports say of each failure."""
        return "\n".join([self.output, *map(self._reported, self.failures)])

    def summary_of(self, test=""):
        """What the report says of a test."""
        return self._reported(self._first(test))

    def shown(self, test=""):
        """The values of a test's reproduction, without their comments."""
        values = (n for n in self._code(test) if n and not n.startswith("#") and not STEP.match(n))
        return "\n".join(line.partition("  # ")[0] for line in values)

    def steps(self, test=""):
        """The steps of a test's reproduction, without their places."""
        return [line[1] for line in map(STEP.match, self._code(test)) if line]

    def _first(self, test):
        named = [f for f in self.failures if f"::{test}" in f["nodeid"]]
        return min(named, key=lambda f: (not f["command"], bool(f["same_as"])))

    def _code(self, test):
        return (self._first(test)["reproduction"] or {"text": ""})["text"].splitlines()

    @staticmethod
    def _reported(failure):
        whole = (f"# {e['what']}: left whole ({e['why']})" for e in failure["left_whole"])
        code = (failure["reproduction"] or {"text": ""})["text"]
        remarks = *failure["explanation"]["not_needed"], *failure["notes"], *failure["caveats"]
        return "\n".join([failure["failure"], code, *whole, *remarks])


class Project:
    def __init__(self, pytester, temp):
        self.path = pytester.path
        self.temp = temp
        self.spy_log = temp / "pytest-calls"
        self.python = sys.executable
        # There, Python can take seconds to start, and some searches start one for each rerun.
        self.arguments = ["--minimize-budget=240"] if sys.platform == "win32" else []
        self.environment = {}
        self._pytester = pytester
        self._started = []
        self._plugins = ["minimize"]
        self.write(spy=SPY)
        (self.path / "pytest.ini").write_text("[pytest]\n")

    def write(self, test=None, **modules):
        if test is not None:
            modules["test_it"] = "import pytest\nimport spy\n" + textwrap.dedent(test)
            modules["test_it"] = NOTE.sub(r"\g<0>  # minimize: keep", modules["test_it"])
        self._pytester.makepyfile(**modules)

    def load(self, *plugins):
        self._plugins += plugins

    def git(self, *words):
        return git(self.path, *words).decode().strip()

    def commit(self, subject, files=None):
        """Of all files, once these are written. Returns its short id."""
        if not (self.path / ".git").exists():
            self.git("init", "-q", "-b", "main")
            (self.path / ".gitignore").write_text("__pycache__\n.report.json\n")
        self.save(files or {})
        self.git("add", "--all")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "--short", "HEAD")

    def save(self, files):
        """None deletes a file."""
        for name, content in files.items():
            (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(
                    textwrap.dedent(content).encode() if isinstance(content, str) else content
                )
        for cache in list(self.path.rglob("__pycache__")):  # two edits may fall in one second
            shutil.rmtree(cache)

    def fix_bug(self):
        self.environment["FIXED"] = "1"

    @property
    def calls(self):
        return self.spy_log.read_text().splitlines() if self.spy_log.exists() else []

    def start(self, *arguments, folder=".", **options):
        return self.start_python("-m", "pytest", *arguments, cwd=self.path / folder, **options)

    def start_python(self, *arguments, **options):
        environment = {
            **{
                k: v
                for k, v in os.environ.items()
                if not k.startswith(("PYTEST_", "GITHUB_", "CI_", "GIT_"))
            },
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": " ".join(f"-p {plugin}" for plugin in self._plugins),
            "SPY_LOG": str(self.spy_log),
            "PYTHONUTF8": "1",
            "PYTHONWARNINGS": "error",
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temp)),
            **self.environment,
        }
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
        process = subprocess.Popen(
            [self.python, *arguments],
            env=environment,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
            **options,
        )
        self._started.append(process)
        return process

    def finish(self, process, keys=""):
        output, _ = process.communicate(keys, timeout=300)
        report = self.path / ".report.json"
        failures = checked_report(report)["failures"] if report.exists() else []
        report.unlink(missing_ok=True)
        assert "INTERNALERROR" not in output, output
        return Run(process.returncode, output, failures)

    def pytest(self, *arguments, keys="", **options):
        return self.finish(self.start(*arguments, **options), keys)

    def start_minimizing(self, *arguments, flag=True, **options):
        report = f"--minimize-report={self.path / '.report.json'}"
        return self.start(*["--minimize"] * flag, report, *self.arguments, *arguments, **options)

    def minimize(self, *arguments, keys="", **options):
        process = self.start_minimizing(*arguments, **options)
        run = self.finish(process, keys)
        self.assert_nothing_left(process)
        assert not (self.path / ".minimize-journal").exists()
        return run

    def minimize_in_a_terminal(self, *arguments):
        """All the bytes that it shows there."""
        screen, terminal = os.openpty()
        process = self.start_minimizing(*arguments, stdout=terminal)
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as stream, contextlib.suppress(OSError):
            while chunk := stream.read(4096):
                shown += chunk
        assert process.wait() == 1
        return shown

    def replay(self, failure, *arguments, **options):
        words = shlex.split(failure["command"])
        assert words[:3] == ["python", "-m", "pytest"]
        return self.pytest(*words[3:], *arguments, **options)

    def assert_faithful(self, failure):
        """The command fails while the bug is there, and passes once it is fixed."""
        assert self.replay(failure).code == 1
        self.fix_bug()
        fixed = self.replay(failure)
        del self.environment["FIXED"]
        assert " 1 passed" in fixed.output, fixed.output

    def standalone(self, failure):
        """The file's text, once it has failed and then passed with only app.py beside it."""
        assert failure["file"], failure
        text = (self.path / failure["file"]).read_text("utf-8")
        (folder := self.temp / "pytest-alone").mkdir(exist_ok=True)
        (folder / "test_alone.py").write_text(text, "utf-8")
        for name in ("app.py", "spy.py"):
            shutil.copy(self.path / name, folder)
        assert self.pytest("-pno:minimize", folder=folder).code == 1, text
        self.fix_bug()
        fixed = self.pytest("-pno:minimize", folder=folder)
        del self.environment["FIXED"]
        assert " 1 passed" in fixed.output, fixed.output
        return text

    def assert_nothing_left(self, process):
        def leftovers():
            files = [p.name for p in self.temp.iterdir() if not p.name.startswith("pytest-")]
            return processes_in_session(process.pid) + files

        wait_until(lambda: not leftovers(), leftovers)

    def end_processes(self):
        for process in self._started:
            for pid in processes_in_session(process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            with process:
                process.kill()


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)
    return done.stdout


def checked_report(file):
    report = json.loads(file.read_text())
    if jsonschema:
        jsonschema.Draft202012Validator(SCHEMA).validate(report)
    for failure in report["failures"]:
        assert failure.keys() == SCHEMA["$defs"]["failure"]["properties"].keys()
    return report


def processes_in_session(leader):
    """Live processes that descend from one that we started as the leader of a new session."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            state, _, _, session = status.read_text().rpartition(")")[2].split()[:4]
            if int(session) == leader and state != "Z":
                found.append(int(status.parent.name))
    return found


def free_port():
    """Returns one below those that the system hands out, so that no other test is given it."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_until(condition, describe=lambda: "it never happened"):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.02)


def junit_outcomes(file):
    cases = ET.parse(file).iter("testcase")
    return [(case.get("name"), [p.tag for p in case if p.tag != "properties"]) for case in cases]


@pytest.fixture
def project(pytester, tmp_path):
    project = Project(pytester, tmp_path.resolve())
    yield project
    project.end_processes()


def pytest_generate_tests(metafunc):
    if "isolation" in metafunc.fixturenames:
        modes = metafunc.config.getoption("isolations").split(",")
        metafunc.parametrize("isolation", modes, indirect=True)


def pytest_collection_modifyitems(config, items):
    if "fork" not in config.getoption("isolations"):  # the other tests go with the default mode
        items[:] = [item for item in items if "isolation" in item.fixturenames]


@pytest.fixture
def isolation(request, project):
    """Runs the test once for each mode in --isolations."""
    if request.param == "fork" and not hasattr(os, "fork"):
        pytest.skip("this platform cannot fork")
    project.arguments.append(f"--minimize-isolation={request.param}")
    if request.param != "fork":  # some searches then start a pytest for each rerun
        project.arguments.append("--minimize-budget=240")
    return request.param


ONE_CULPRIT = """
import os

@pytest.mark.parametrize("rows", [list(range(200))], ids=["big"])
def test_rows(rows):
    spy.note(len(rows))
    if 77 in rows and "FIXED" not in os.environ:
        raise LookupError("bad row")
"""

# Code under test, with one bug: renaming a tagged item leaves its tag behind.
STORE = """
import os

class Store:
    def __init__(self):
        self.items, self.tags = {}, {}

    def add(self, name, size=1):
        self.items[name] = size

    def tag(self, name, tag):
        if name not in self.items:
            raise ValueError(name)
        self.tags.setdefault(tag, set()).add(name)

    def rename(self, old, new):
        if old not in self.items:
            raise ValueError(old)
        self.items[new] = self.items.pop(old)
        for names in self.tags.values() if "FIXED" in os.environ else ():
            if old in names:
                names.remove(old)
                names.add(new)

    def sizes(self):
        return {tag: sum(self.items[n] for n in names) for tag, names in self.tags.items()}
"""

# What a terminal, a shell or one of the reports could take for more than text.
MARKUP = [
    *("\x1b[2J", "\n::error::forged", "##[error]forged", "]]>", "```\n# forged", "`", "|", "%0A"),
    *("<script>", "[a](b)", "\x00", "\ud800", "\r", "\u202e", "&amp;", "\\", "*a*", "$(touch x)"),
]


@pytest.fixture
def with_any_values(project):
    project.arguments.append("--minimize-valid=True")
