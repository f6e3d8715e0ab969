"""Going on from what an earlier run saved. Nothing in it is believed without a rerun."""

from __future__ import annotations

import contextlib
import hashlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..inputs.candidate import Candidate
from ..paths import is_installed, is_standard
from ..remarks import Caution, Note, Remark, Status
from ..reproduction.alignment import fingerprints_of
from ..reproduction.file import Reproduction, Unreadable, load
from ..reproduction.store import Memo, memo_path, read_memo, saved_files, standalone_path
from ..runner.process import CannotStart
from ..runner.task import Task
from .baseline import Baseline
from .files import still_fails
from .finding import Finding, Known, Recalled, Reduced, Unreduced, digest
from .oracle import Oracle
from .passes import Hint
from .verify import save_and_verify, saved_path


class Memory:
    def __init__(self, task: Task, known: Known) -> None:
        self.reproduction: Reproduction | None = None
        self._task, self._digests = task, known.file_digests
        self._path, self._root = saved_path(task.test), task.test.item.config.rootpath
        self._memo: Memo | None = None

    def load(self) -> Iterator[Remark]:
        try:
            self._memo = read_memo(self._path)
            if self._memo and self._path.exists():
                self.reproduction = load(self._path, self._root)
        except Unreadable as error:
            self._memo = None
            with contextlib.suppress(OSError):
                memo_path(self._path).unlink()
            yield Caution.DROPPED_FILE(
                name=self._task.invocation.relative(self._path), why=str(error)
            )

    def hint(self, baseline: Baseline) -> Hint | None:
        """What was saved, if it was made from today's inputs and statements."""
        saved, memo = self.reproduction, self._memo
        if not (saved and memo and (candidate := saved.turns[-1].candidate)):
            return None
        statements = fingerprints_of(baseline.facts.functions)
        if memo.original != baseline.original.key.hex() or saved.statements != statements:
            return None
        return Hint(candidate, self._is_current())

    def is_finished(self) -> bool:
        """It was minimal, and nothing that it rests on has changed."""
        return bool(
            self.reproduction and self._memo and self._memo.is_minimal and self._is_current()
        )

    def recall_alone(self, baseline: Baseline) -> Recalled | None:
        """The saved result, if it still holds."""
        task, oracle, hint = self._task, baseline.oracle, self.hint(baseline)
        settings, memo = task.settings, self._memo
        if (
            not (hint and memo and self.is_finished())
            or settings.intermittent
            or "env" in settings.only
        ):
            return None
        lasting = baseline.original.plan.lasting
        candidate = replace(hint.candidate, plan=replace(hint.candidate.plan, lasting=lasting))
        oracle.refresh()
        if not all(oracle.reproduces(candidate) for _ in range(settings.repeats)):
            return None
        named = oracle.reference if oracle.reference and not oracle.reference.is_mix else None
        if memo.reference != (named and (named.commit or named.name)):
            return None
        if oracle.reference and not oracle.holds_on_reference(candidate):
            return None
        oracle.refresh()
        seed = self.reproduction.hash_seed if self.reproduction else None
        if memo.has_file and not still_fails(
            task, baseline, candidate, standalone_path(self._path), seed
        ):
            return None
        return self.recall(oracle)

    def recall(self, oracle: Oracle) -> Recalled | None:
        """Once reruns have shown that it holds. Its command is checked again too."""
        assert self.reproduction
        assert self._memo
        try:
            verified = save_and_verify(self._task, oracle, self.reproduction, 1)
        except CannotStart:
            return None
        if isinstance(verified, Unreduced):
            return None
        return Recalled(
            Status.MINIMAL,
            remarks=(*verified.remarks, Note.RECALLED()),
            cause=self._memo.cause,
            command=verified.command,
            result=self._memo.result,
        )

    def with_memo(
        self, finding: Finding, modules: Iterable[str], original: Candidate | None
    ) -> Finding:
        """For a later run, once all the files of the reproduction are saved."""
        if not isinstance(finding, Reduced) or finding.replay != self._path.name:
            return finding
        names = (self._portable(file) for file in modules if not is_standard(file))
        with contextlib.suppress(OSError):
            memo = Memo(
                original.key.hex() if original else "",
                self._settings(),
                {name: self._digest(name) for name in names},
                self._saved(),
                finding.status is Status.MINIMAL,
                bool(finding.file),
                finding.commit or finding.reference,
                finding.cause,
            )
            return replace(finding, memo=memo)
        return finding

    def _is_current(self) -> bool:
        memo = self._memo
        if memo is None or memo.settings != self._settings() or memo.saved != self._saved():
            return False
        return all(self._digest(name) == known for name, known in memo.code.items())

    def _settings(self) -> str:
        settings, invocation = self._task.settings, self._task.invocation
        rule = settings.valid if isinstance(settings.valid, str) else None  # else it is in the code
        return digest(
            (sorted(settings.only), settings.keep, rule, settings.against, settings.unguarded),
            (settings.intermittent, sys.version, invocation.relative(self._path)),
        )

    def _saved(self) -> dict[str, str]:
        folder = self._path.parent
        return {p.relative_to(folder).as_posix(): _hash(p) for p in saved_files(self._path)}

    def _portable(self, file: str) -> str:
        path = Path(file)
        return (
            path.relative_to(self._root) if path.is_relative_to(self._root) else path
        ).as_posix()

    def _digest(self, name: str) -> str:
        """There are thousands of installed files, and an upgrade changes the size of some."""
        known = self._digests
        if name not in known:
            known[name], path = "", self._root / name
            with contextlib.suppress(OSError):
                known[name] = str(path.stat().st_size) if is_installed(path) else _hash(path)
        return known[name]


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
