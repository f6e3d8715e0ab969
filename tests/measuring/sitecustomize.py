"""With this folder on PYTHONPATH, every process measures the plugin's coverage, runners too."""

import atexit
import contextlib
import os
import sys
from pathlib import Path

import coverage

ROOT = Path(__file__).parents[2]

measurement = coverage.Coverage(data_file=ROOT / ".coverage", config_file=ROOT / "pyproject.toml")
measurement.start()
# The plugin pauses any measurement that it can see, to keep reruns out of a user's figures.
coverage.Coverage.current = classmethod(lambda cls: None)


@atexit.register
def save():
    """Out of the guard's hearing, or it would refuse the data file, or take it away again."""
    modules = (m for name, m in list(sys.modules.items()) if name.endswith(".guard.audit"))
    audit = next(modules, None)
    with audit.unheard() if audit else contextlib.nullcontext():
        measurement.save()


def after_saving(function):
    def wrapper(*arguments):
        try:
            save()
        finally:
            function(*arguments)

    return wrapper


# A forked runner closes its descriptors and is then killed. No exit handler runs in a fork.
os.closerange, os._exit = after_saving(os.closerange), after_saving(os._exit)


def add_traced_hook(hook, add=sys.addaudithook):
    """Python hides an audit hook from tracing unless asked, and most of the guard runs in one."""
    hook.__cantrace__ = True
    add(hook)


sys.addaudithook = add_traced_hook
