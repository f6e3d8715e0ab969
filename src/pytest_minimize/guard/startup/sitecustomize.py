"""Python imports this as a child of a rerun starts. It starts the guard there, and steps aside.

Any Python may run it, whatever that one has installed.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _start_guard():  # type: () -> None
    from importlib import import_module, util

    package = os.path.dirname(os.path.dirname(_HERE))
    spec = util.spec_from_file_location("pytest_minimize", os.path.join(package, "__init__.py"))
    assert spec
    sys.modules[spec.name] = module = util.module_from_spec(spec)
    module.__doc__ = "PYTEST_DONT_REWRITE"
    import_module("pytest_minimize.guard.guard").start_in_child()


def _run_the_one_that_this_hides():  # type: () -> None
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = own


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
try:
    _run_the_one_that_this_hides()
finally:
    if "PYTEST_MINIMIZE_GUARD" in os.environ and sys.version_info[:2] >= (3, 11):
        try:  # noqa: SIM105
            _start_guard()
        except Exception:  # the runner does not hear from it, and counts it as unwatched
            pass
