"""Every private name of pytest and xdist that we use. Checked on pytest 8.4 to 9.2."""

from __future__ import annotations

import ast
import contextlib
import copy
import dataclasses
import gc
import logging
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from _pytest import junitxml
from _pytest._io.wcwidth import wcswidth
from _pytest.assertion import rewrite
from _pytest.capture import MultiCapture
from _pytest.unraisableexception import unraisable_exceptions

PACKAGE = "_pytest"
MONKEYPATCH = "_pytest.monkeypatch"
_CACHE_WRITERS = ("lfplugin", "nfplugin", "stepwiseplugin")
# State of one run of an item, as opposed to what plugins hung on it during collection.
_RUN_STATE = {"_obj", "_instance", "_excinfo", "_explicit_tearDown"}
_CLONE = "_made_by_minimize"
# A doctest's variables from before it ran in this process. What it left would hide a removal.
DOCTEST_GLOBALS = pytest.StashKey[dict[str, Any]]()
# Every test that was collected, where session.items has only those that are to run.
COLLECTED = pytest.StashKey[list[pytest.Item]]()


def stop_rewriting_our_modules(config: pytest.Config) -> None:
    """Keeps pytest from compiling them anew in every process that cannot cache the result."""
    hook = config.pluginmanager.rewrite_hook
    getattr(hook, "_must_rewrite", set()).discard(__package__)


def rewrite_on_import(config: pytest.Config, names: Iterable[str]) -> None:
    getattr(config.pluginmanager.rewrite_hook, "_must_rewrite", set[str]()).update(names)


def stop_rewriting() -> None:
    """Removes pytest's import hook, for a process whose next configuration brings its own."""
    hook = rewrite.AssertionRewritingHook
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, hook)]


def print_failures_now(terminal: Any) -> None:
    """Prints the sections that pytest keeps for the very end, and stops it from repeating them."""
    if terminal.config.pluginmanager.has_plugin("dsession") and terminal._show_progress_info:
        if terminal.config.get_verbosity() <= 0:  # the loop that would end this line goes on
            terminal._write_progress_information_filling_space()
        terminal._show_progress_info = False
    terminal.line("")
    for name in () if terminal.no_summary else ("summary_errors", "summary_failures"):
        getattr(terminal, name)()
        setattr(terminal, name, lambda: None)
    if not terminal.no_summary:
        # Of pytest's two calls, the second prints what is new since the first. Ours is the first.
        (summary := terminal.summary_warnings)()
        terminal.summary_warnings = lambda: setattr(terminal, "summary_warnings", summary)


def write_unmeasured(terminal: Any, text: str) -> None:
    """Writes the text at once. pytest goes on as if the cursor stood at the start of a line."""
    terminal._tw.write(text, flush=True)
    terminal._tw._current_line = ""


def on_the_main_thread(config: pytest.Config, work: Callable[[], object]) -> None:
    """Has xdist's controller call this, once it has handled all the events that came before."""
    session: Any = config.pluginmanager.get_plugin("dsession")
    session.worker_minimize = lambda work: work()
    session.queue.put(("minimize", {"work": work}))


def parameters(item: pytest.Item) -> Mapping[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def set_parameters(item: Any, values: Mapping[str, Any]) -> None:
    if values:
        item.callspec = dataclasses.replace(item.callspec, params={**parameters(item), **values})


def outlives_the_test(item: Any, parameter: str) -> bool:
    return bool(item.callspec._arg2scope[parameter].value != "function")


def test_arguments(item: Any) -> tuple[str, ...]:
    return tuple(item._fixtureinfo.argnames)


def fixture_definitions(item: pytest.Item) -> dict[str, list[pytest.FixtureDef[Any]]]:
    """Returns the item's fixtures by name. Each comes after the ones that it overrides."""
    info = getattr(item, "_fixtureinfo", None)
    known = info.name2fixturedefs if info else {}
    names = getattr(item, "fixturenames", ())
    return {name: list(known[name]) for name in names if known.get(name)}


def quiet_class(item: pytest.Item, hooks: Callable[[Any], Any]) -> Any:
    """Returns a subclass for copies of the item, whose hook calls go through `hooks`."""
    base: Any = type(item)

    def ihook(self: Any) -> Any:
        return hooks(base.ihook.fget(self))

    members = {"ihook": property(ihook), "__slots__": (), _CLONE: True}
    return type(base)(base.__name__, (base,), members)


def is_clone(item: pytest.Item) -> bool:
    return hasattr(item, _CLONE)


def clone(original: Any, kind: Any) -> Any:
    """Returns a new item for the same test, with a new instance of its class."""
    if isinstance(original, pytest.DoctestItem):
        test = copy.copy(original.dtest)
        test.globs = dict(original.stash.get(DOCTEST_GLOBALS, test.globs))
        item = kind.from_parent(
            original.parent, name=original.name, runner=original.runner, dtest=test
        )
        item.own_markers = list(original.own_markers)
        return item
    item = kind.from_parent(
        original.parent,
        name=original.name,
        originalname=original.originalname,
        fixtureinfo=original._fixtureinfo,
        callspec=getattr(original, "callspec", None),
    )
    item.location = original.location  # slow to find, and the same for every copy
    for name, value in vars(original).items():
        if name not in _RUN_STATE:
            vars(item).setdefault(name, value)
    for name in ("_nodeid", "_id"):
        if hasattr(original, name):
            setattr(item, name, getattr(original, name))
    if original.cls is None:
        item.obj = original.obj
    item.own_markers = list(original.own_markers)
    item.fixturenames = list(original.fixturenames)
    item.keywords.update(original.keywords._markers)
    item.stash._storage.update(original.stash._storage)
    return item


def skip_tracebacks(item: Any) -> None:
    """Stops the item from rendering tracebacks, which cost ten times the rest of a rerun."""
    item.repr_failure = item._repr_failure_py = lambda excinfo, style=None: excinfo.typename


def forget_fixture_values(item: Any) -> None:
    """Drops the item's fixture values and captured output, as pytest does after each test."""
    if hasattr(item, "_request"):
        item._request, item.funcargs = False, None
    item._report_sections.clear()


def release(item: Any) -> None:
    """Lets go of the item's values, since higher-scoped fixtures keep the item alive."""
    forget_fixture_values(item)
    for fixture in (f for chain in fixture_definitions(item).values() for f in chain):
        # Each function-scoped fixture has asked those that it uses to finish it, which is done.
        finalizers: list[Any] = getattr(fixture, "_finalizers", [])
        finalizers[:] = [each for each in finalizers if not _finishes_a_function_fixture(each)]
    if hasattr(item, "callspec"):
        item.callspec = dataclasses.replace(item.callspec, params={})


def collect_garbage_quietly(config: pytest.Config) -> None:
    """Finalizes what earlier tests have left, so that pytest blames no later one for it."""
    for name in ("last_value", "last_traceback", "last_exc"):  # pytest keeps the last failure
        vars(sys).pop(name, None)
    gc.collect()
    config.stash.get(unraisable_exceptions, deque()).clear()


def _finishes_a_function_fixture(finalizer: object) -> bool:
    owner = getattr(getattr(finalizer, "func", None), "__self__", None)
    return isinstance(owner, pytest.FixtureDef) and owner.scope == "function"


def tear_down_session(session: Any) -> None:
    session._setupstate.teardown_exact(None)


def is_set_up(fixture: Any) -> bool:
    return fixture.cached_result is not None


def setup_failed(fixture: Any) -> bool:
    return is_set_up(fixture) and fixture.cached_result[2] is not None


def set_fixture_value(fixture: Any, value: object) -> None:
    fixture.cached_result = (value, *fixture.cached_result[1:])


def is_direct_parameter(fixture: Any) -> bool:
    return bool(getattr(fixture.func, "__name__", "") == "get_direct_param_fixture_func")


def is_autouse(item: Any, fixture: str) -> bool:
    return fixture in item.session._fixturemanager._getautousenames(item)


def module_loaded_by(load: Callable[[], object], path: Path, parent: pytest.Collector) -> object:
    module: Any = pytest.Module.from_parent(parent, path=path)
    module._getobj = load
    return module


def stub_fixture(fixture: Any, request: Any) -> None:
    fixture.cached_result = (None, fixture.cache_key(request), None)


def has_rewritten_asserts(namespace: Mapping[str, Any]) -> bool:
    return "@pytest_ar" in namespace


def rewrite_asserts(tree: ast.Module, source: bytes, file: str, config: pytest.Config) -> None:
    rewrite.rewrite_asserts(tree, source, file, config)


def tear_down_fixture(fixture: Any, request: Any) -> None:
    fixture.finish(request)


def swap_temp_root(config: Any, root: Path | None) -> Path | None:
    if (factory := getattr(config, "_tmp_path_factory", None)) is None:
        return None
    previous, factory._basetemp = factory._basetemp, root
    return previous  # type: ignore[no-any-return]


def temp_roots(config: Any) -> list[Path]:
    factory = getattr(config, "_tmp_path_factory", None)
    roots = (factory._basetemp, factory._given_basetemp) if factory else ()
    return list(filter(None, roots))


def stop_capturing(config: pytest.Config) -> None:
    if capture := _capture(config):
        capture.stop_global_capturing()


def _capture(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin("capturemanager")


def capture_descriptors(config: pytest.Config) -> list[int]:
    """Returns the descriptors of the temporary files in which pytest collects output."""
    capturing = getattr(_capture(config), "_global_capturing", None)
    streams = (capturing.out, capturing.err) if capturing else ()
    return [stream.tmpfile.fileno() for stream in streams if hasattr(stream, "targetfd_save")]


def uncapture_output(config: pytest.Config, undo: contextlib.ExitStack) -> None:
    """Stops collecting output in memory and files. Reading stdin fails as before."""
    manager = _capture(config)
    if (capturing := getattr(manager, "_global_capturing", None)) is not None:
        undo.callback(setattr, manager, "_global_capturing", capturing)
        manager._global_capturing = MultiCapture(None, None, None)


def keep_suite_properties(config: pytest.Config, undo: contextlib.ExitStack) -> None:
    """Arranges to take back `record_testsuite_property`, which goes around the reports."""
    plugins = config.pluginmanager.get_plugins()
    for properties in (p.global_properties for p in plugins if type(p).__name__ == "LogXML"):
        undo.callback(properties.__delitem__, slice(len(properties), None))


def stop_writing_the_cache(config: pytest.Config) -> None:
    for name in filter(config.pluginmanager.has_plugin, _CACHE_WRITERS):
        config.pluginmanager.unregister(name=name)


def leave_xdist(config: pytest.Config) -> None:
    """Stops a copy of a worker from talking to the controller."""
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "WorkerInteractor":
            config.pluginmanager.unregister(plugin)


def exit_code_of_worker(node: Any) -> int | None:
    """Returns the exit code of a worker that has ended on this machine, or else None."""
    process = getattr(getattr(node.gateway, "_io", None), "popen", None)
    return process.poll() if process and node.gateway.spec.popen else None


def stop_tracing_debugger(config: pytest.Config, undo: contextlib.ExitStack) -> None:
    plugins = config.pluginmanager
    if plugins.has_plugin("pdbtrace"):
        undo.callback(plugins.register, plugins.unregister(name="pdbtrace"), "pdbtrace")


def log_handlers(config: pytest.Config) -> list[logging.Handler]:
    """Returns the handlers that write to the log file and to the terminal."""
    plugin = config.pluginmanager.get_plugin("logging-plugin")
    found = (getattr(plugin, name, None) for name in ("log_file_handler", "log_cli_handler"))
    return list(filter(None, found))


class JUnitLog(NamedTuple):
    path: Path
    names_of: Callable[[str], tuple[str, str]]  # a test's class name and name, from its node id


def junit_log(config: pytest.Config) -> JUnitLog | None:
    if (log := config.stash.get(junitxml.xml_key, None)) is None:
        return None

    def names_of(nodeid: str) -> tuple[str, str]:
        *classes, name = junitxml.mangle_test_address(nodeid)
        return ".".join([*filter(None, [log.prefix]), *classes]), junitxml.bin_xml_escape(name)

    return JUnitLog(Path(log.logfile), names_of)


class Option(NamedTuple):
    dest: str
    values: int | str  # as in argparse's nargs
    default: Any
    package: str  # that has added it, if it is among those that were asked about


def known_options(config: Any, packages: Collection[str]) -> dict[str, Option]:
    owners = {
        name: package
        for package, parser in _own_parsers(config, packages)
        for option in _options_in(parser)
        for name in option.names()
    }
    known = {}
    for option in _options_in(config._parser):
        attributes = option.attrs()
        bare = attributes.get("action", "store") not in ("store", "append", "extend")
        nargs = attributes.get("nargs")
        if nargs is None:
            nargs = 0 if bare and isinstance(attributes["action"], str) else 1
        package = owners.get(option.names()[0], "")
        described = Option(option.dest, nargs, attributes.get("default"), package)
        known.update(dict.fromkeys(option.names(), described))
    return known


def _options_in(parser: Any) -> list[Any]:
    return [option for group in (*parser._groups, parser._anonymous) for option in group.options]


def _own_parsers(config: pytest.Config, packages: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Yields a parser with each package's options, since pytest does not record who adds one."""
    for hook in config.hook.pytest_addoption.get_hookimpls():
        if (package := hook.function.__module__.partition(".")[0]) in packages:
            given = {"parser": pytest.Parser(_ispytest=True), "pluginmanager": config.pluginmanager}
            hook.function(*(given[name] for name in hook.argnames))
            yield package, given["parser"]


def width_of(text: str) -> int:
    """Returns the columns that it takes in a terminal."""
    return wcswidth(text)
