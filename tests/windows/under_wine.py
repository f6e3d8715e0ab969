"""Runs this project's tests in a Windows Python, under Wine.

    python tests/windows/under_wine.py WORKPLACE [PYTEST ARGUMENT ...]

Needs Wine, micromamba and uv. WORKPLACE keeps the Python and Wine's own files for the next run.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSION = "3.12"


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def install_python(folder):
    channel = ("--override-channels", "--channel=conda-forge", "--platform=win-64")
    run("micromamba", "create", "-qy", f"--prefix={folder}", *channel, f"python={VERSION}")
    shutil.rmtree(folder / "lib", ignore_errors=True)  # Windows would confuse it with Lib
    (folder / "DLLs" / "_wmi.pyd").unlink()  # Wine 8 crashes in it, and `platform` can do without


def install_plugin(folder):
    run(
        *("uv", "pip", "install", "--quiet", "--reinstall-package=pytest-minimize"),
        f"--target={folder / 'Lib' / 'site-packages'}",
        "--python-platform=x86_64-pc-windows-msvc",
        f"--python-version={VERSION}",
        *(ROOT, "hypothesis", "jsonschema", "markdown-it-py", "pyyaml"),
    )


def main(workplace, *arguments):
    for program in ("wine", "micromamba"):
        if not shutil.which(program):
            print(f"skipped: {program} is not installed")
            return 0
    python, prefix = Path(workplace, "python").resolve(), Path(workplace, "prefix").resolve()
    environment = {
        **os.environ,
        "WINEPREFIX": str(prefix),
        "WINEPATH": f"Z:{python};Z:{python}/Library/bin".replace("/", "\\"),
        "WINEDEBUG": "-all",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the tests' own pytests name the plugins they need
        # No offer to download .NET or a browser, and no debugger's window after a crash.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=",
    }
    if not python.exists():
        install_python(python)
    install_plugin(python)
    try:
        if not prefix.exists():
            run("wineboot", "--init", env=environment)
            run("winecfg", "-v", "win10", env=environment)
        # Wine 8 kills xdist workers, so this is one process. Its streams have to be pipes.
        command = ["wine", python / "python.exe", "-m", "pytest", "-oaddopts=", *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as tests:
            while printed := tests.stdout.read1():
                os.write(1, printed)
        return tests.returncode
    finally:
        subprocess.run(["wineserver", "--kill"], env=environment)  # only that of our own prefix


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
