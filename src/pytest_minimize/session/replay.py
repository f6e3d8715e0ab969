"""--minimize-replay: one saved reproduction, as an ordinary test in pytest's own process."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from .. import internals
from ..guard.audit import checking
from ..guard.rules import ReplayGuard
from ..inputs.candidate import Candidate
from ..inputs.files import has_changed, tree_of
from ..inputs.variation import Invalid, Variation
from ..observe.clock import at_that_moment, can_set_the_clock
from ..observe.generators import SameDraws
from ..options import run_settings
from ..remarks import printable
from ..reproduction.alignment import Alignment
from ..reproduction.file import Reproduction, Unreadable, load
from ..runner.invocation import HASH_SEED, Invocation
from ..runner.protocol import Selection
from ..values.originals import Missing
from .private_replay import PrivateReplay

# Options that would send the test to another process, deselect it, or fail it for no reason.
_OVERRULED = {
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "keyword": "",
    "markexpr": "",
    "deselect": [],
    "lf": False,
    "stepwise": False,
    "pyargs": False,
    "maxfail": 0,
    "warn_unused_snapshots": True,  # or syrupy would fail the run, once the comparison has gone
}


class ReplayPlugin:
    def __init__(self, config: pytest.Config, file: str, *, is_checked: bool) -> None:
        """Has to run before the first conftest loads, since the test's place decides which do.

        `is_checked` says that a run of ours has started this one, and guards it.
        """
        self._file, self._is_checked = file, is_checked
        self._environment = dict(os.environ)
        self._reproduction = self._load(config, needs_secrets=False)
        self._selection = Selection([turn.address for turn in self._reproduction.turns])
        self._variants: dict[pytest.Item, tuple[Variation, Candidate]] = {}
        self._cleanup = contextlib.ExitStack()
        self._replay_guard: ReplayGuard | None = None
        self._changed: list[str] = []
        self._edited_files: list[str] = []
        self._private: PrivateReplay | None = None
        if not is_checked and not run_settings(config, config.known_args_namespace).unguarded:
            self._private = PrivateReplay(config, self._reproduction)
            config.pluginmanager.register(self._private)
        config.pluginmanager.register(self._selection)
        config.pluginmanager.register(SameDraws(self._reproduction.draws))
        config.known_args_namespace.file_or_dir = list(map(str, self._reproduction.files))
        config.known_args_namespace.cov_fail_under = 0  # one test cannot reach the suite's figure

    def _load(self, config: pytest.Config, *, needs_secrets: bool) -> Reproduction:
        file = config.invocation_params.dir / self._file
        try:
            return load(file, config.rootpath, needs_secrets=needs_secrets)
        except Unreadable as error:
            raise self._usage_error(str(error)) from None

    def _usage_error(self, cause: str) -> pytest.UsageError:
        return pytest.UsageError(f"--minimize-replay={self._file}: {cause}".splitlines()[0])

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update((k, v) for k, v in _OVERRULED.items() if k in config.option)
        config.args = list(map(str, self._reproduction.files))
        return (yield)

    @pytest.hookimpl(tryfirst=True, specname="pytest_cmdline_main")
    def pytest_cmdline_main_with_its_seed(self, config: pytest.Config) -> int | None:
        """Starts pytest again with the hash seed, which shells differ in how to give to Python."""
        seed = self._reproduction.hash_seed
        if seed is None or self._is_checked or self._environment.get(HASH_SEED) == str(seed):
            return None
        internals.stop_capturing(config)
        invocation = Invocation(config, self._environment).with_hash_seed(seed)
        command = invocation.to_run([*map(str, config.invocation_params.args)])
        folder, environment = config.invocation_params.dir, invocation.environment
        with subprocess.Popen(command, cwd=folder, env=environment) as child:
            while True:
                with contextlib.suppress(KeyboardInterrupt):  # the child has had it too
                    return child.wait()

    def pytest_report_header(self) -> str:
        seed = self._reproduction.hash_seed
        with_seed = "" if seed is None else f" with {HASH_SEED}={seed}"
        return f"minimize: replaying {self._file}{with_seed}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._reproduction = self._load(session.config, needs_secrets=True)
        settings = dataclasses.replace(run_settings(session.config), valid=None)
        if self._private:
            self._private.begin(_scratch_folders(session.config))
        if not settings.unguarded:
            advice = " If that is safe, add --minimize-unguarded."
            self._replay_guard = ReplayGuard(_scratch_folders(session.config), advice)
            self._replay_guard.allowed = self._reproduction.may_destroy
        for turn, item in zip(self._reproduction.turns, self._selection.items, strict=True):
            if item is None and session.testsfailed:  # the collection error says more than we could
                return
            if item is None:
                name = "::".join((turn.address.path.name, *turn.address.names))
                raise self._usage_error(f"the test {name[:200]} is gone")
            if turn.candidate:
                self._prepare(item, Variation(item, settings), turn.candidate)

    def _prepare(self, item: pytest.Item, variation: Variation, candidate: Candidate) -> None:
        self._cleanup.callback(variation.discard_copies)
        saved = {key: self._reproduction.statements[key] for key in candidate.plan.functions}
        alignment = Alignment(saved, variation.functions.function, self._reproduction.format)
        self._changed += alignment.changed
        # Deleting a polluter's statement is a way to fix it.
        if not self._reproduction.is_order and (key := alignment.lacks(candidate.plan)):
            raise self._usage_error(f"a statement that it runs is gone from {key}; minimize again")
        with self._explaining_misfits():
            root = item.config.rootpath
            edited = [n for n in candidate.files if has_changed(tree_of(candidate, n), root)]
            candidate = candidate.only([name for name in candidate.names if name not in edited])
            self._edited_files += edited
            self._variants[item] = variation, candidate.with_plan(alignment.plan(candidate.plan))

    @contextlib.contextmanager
    def _explaining_misfits(self) -> Iterator[None]:
        try:
            yield
        except (Missing, Invalid) as error:
            raise self._usage_error(str(error)) from None
        except LookupError:
            raise self._usage_error("damaged: its steps do not fit the test") from None

    def pytest_report_collectionfinish(self) -> list[str]:
        lines = [f"{key} has changed; its new statements run too" for key in self._changed]
        lines += (f"{name} has changed, so the test reads all of it" for name in self._edited_files)
        if moment := self._reproduction.moment:
            lines.append(
                f"the clock is set to {moment}"
                if can_set_the_clock()
                else f"it failed at {moment}; pip install time-machine to run it at that moment"
            )
        return [printable(f"minimize: {line}") for line in lines]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(at_that_moment(self._reproduction.moment))
            if item in self._variants:
                variation, candidate = self._variants[item]
                with self._explaining_misfits():
                    stack.enter_context(variation.in_effect(candidate, item))
            if self._replay_guard:
                stack.enter_context(checking(self._replay_guard.check))
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        yield
        if self._replay_guard and self._replay_guard.refusal:  # the test swallowed it
            pytest.fail(self._replay_guard.refusal, pytrace=False)

    def pytest_unconfigure(self) -> None:
        self._cleanup.close()


def _scratch_folders(config: Any) -> list[Path]:
    """Returns where pytest and Hypothesis keep files of their own."""
    cache = [config.rootpath / config.getini("cache_dir")] if hasattr(config, "cache") else []
    numbered = Path(tempfile.gettempdir()).glob("pytest-of-*")
    return [*internals.temp_roots(config), *numbered, *cache, Path(".hypothesis").absolute()]
