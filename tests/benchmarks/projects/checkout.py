"""A project's sdist as a git repository, with an environment that has this plugin.

Its one commit has the package of an earlier release. Today's release is staged work on top of it.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import urllib.parse
import urllib.request
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

PLUGIN = Path(__file__).parents[3]
INDEX = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")


@dataclass
class Run:
    code: int | None  # None if it was stopped
    output: str
    outcomes: list | None = None


class Checkout:
    def __init__(self, project, workplace):
        self.project = project
        self.home = workplace / project.name
        self.root = self.home / "source"
        self._bin = self.home / "venv" / "bin"
        self._scratch = self.home / "scratch"

    def prepare(self):
        self._scratch.mkdir(parents=True, exist_ok=True)
        if not (self.root / ".git").exists():
            self._unpack(self.project.version, self.root)
            subprocess.run([sys.executable, "-m", "venv", self._bin.parent], check=True)
            self._install("-e", self.root, "pytest", *self.project.needs)
            if (run := self.suite()).code != 0:
                raise SystemExit(f"{self.project.name} fails without a break:\n{run.output}")
            self._commit()
        self._install(PLUGIN)  # pip installs from a folder anew each time
        self.clean()

    def suite(self, *arguments, seconds=900):
        junit = self.home / "junit.xml"
        junit.unlink(missing_ok=True)
        words = ["-q", "--tb=short", f"--junitxml={junit}", *self.project.arguments, *arguments]
        run = self.run(f"python -m pytest {shlex.join(words)}", seconds)
        cases = ET.parse(junit).iter("testcase") if junit.exists() else []
        run.outcomes = [sorted({part.tag for part in case} - {"properties"}) for case in cases]
        return run

    def command_for(self, *arguments):
        """Of a pytest that runs only these tests, and trusts no cached bytecode of the project."""
        options = [word for word in self.project.arguments if word.startswith("-")]
        caches = f"find {self.project.package} -name '*.pyc' -delete"
        return f"{caches}; {shlex.join(['python', '-m', 'pytest', '-q', *options, *arguments])}"

    def run(self, command, seconds=120):
        environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHON"))},
            **self.project.variables,
            "PATH": f"{self._bin}{os.pathsep}{os.environ['PATH']}",
            # Broken code then finds nothing of ours at home, or among the temporary files.
            **dict.fromkeys(("HOME", "TMPDIR"), str(self._scratch)),
        }
        process = subprocess.Popen(
            f"ulimit -v 4000000; {command}",  # a break can make a loop grow without end
            shell=True,
            cwd=self.root,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        try:
            output, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return Run(None, process.communicate()[0])
        return Run(process.returncode, output)

    @contextlib.contextmanager
    def broken(self, change):
        path = self.root / change.file
        sound = path.read_bytes()
        try:
            _write_module(path, change.applied_to(sound))
            yield
        finally:
            _write_module(path, sound)

    def changed_files(self):
        return self.git("status", "--porcelain").splitlines()

    def clean(self):
        shutil.rmtree(self.root / ".minimize", ignore_errors=True)
        self.git("checkout", ".")
        self.git("clean", "-fd")

    def _unpack(self, version, folder):
        page = f"{INDEX}/{self.project.name}/"
        with urllib.request.urlopen(page) as listing:
            links = re.findall(r'href="([^"]+)"', listing.read().decode())
        link = next(link for link in links if f"-{version}.tar.gz" in link)
        with urllib.request.urlopen(urllib.parse.urljoin(page, link)) as download:
            archive = io.BytesIO(download.read())
        shutil.rmtree(folder, ignore_errors=True)
        with tarfile.open(fileobj=archive) as sdist:
            sdist.extractall(self.home, filter="data")
            (self.home / sdist.getnames()[0].partition("/")[0]).rename(folder)

    def _commit(self):
        self.git("init")
        (self.root / ".git" / "info").mkdir(exist_ok=True)
        (self.root / ".git" / "info" / "exclude").write_text("__pycache__\n.coverage*\nhtmlcov\n")
        self._unpack(self.project.before, before := self.home / "before")
        package = self.root / self.project.package
        today = package.rename(self.home / "today")
        (before / self.project.package).rename(package)
        self.git("add", "--all")
        self.git("commit", "-m", f"Release {self.project.before}")
        shutil.rmtree(package)
        today.rename(package)
        self.git("add", "--all")

    def _install(self, *arguments):
        subprocess.run([self._bin / "pip", "install", "-qq", *arguments], check=True)

    def git(self, *arguments):
        return subprocess.check_output(
            ["git", "-c", "user.name=benchmark", "-c", "user.email=", *arguments],
            cwd=self.root,
            text=True,
            stderr=subprocess.DEVNULL,
        )


def _write_module(path, content):
    path.write_bytes(content)
    # An edit of the same length within one second would leave the old bytecode in use.
    for cached in (path.parent / "__pycache__").glob(f"{path.stem}.*"):
        cached.unlink()
