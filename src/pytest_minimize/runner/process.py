"""A runner as pytest's own process sees it. All clocks and limits are kept on this side."""

from __future__ import annotations

import contextlib
import copyreg
import pickle
import select
import socket
import struct
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from pickle import Pickler
from typing import Any, Protocol

from .. import system
from ..guard.disk import CannotCopy
from ..guard.rules import Footprint
from ..values.transfer import Elements
from ..values.tree import Node, collector_paused
from .cleanup import Cleanup
from .protocol import Job, Request
from .scenario import Ending, Observation

TICK = 0.05
_SILENT = object()
_GONE = object()

Ender = Callable[[bool, int], int | None]
Check = Callable[[], None]  # called while waiting; raises to give the wait up
_LENGTH = struct.Struct("!Q")
_STALL_SECONDS = 30  # a peer that stops in the middle of a message is gone


class CannotStart(Exception):
    """There is no runner to be had."""

    missing: Collection[int] = ()  # the tests of its job that it lacks, counted from 0


class Broken(Exception):
    """The rerun itself could not happen. This is never a verdict."""


class ReachesServers(Exception):
    """The test cannot be rerun, since these servers are not disposable."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(f"it reaches {', '.join(names)}, which is not disposable")
        self.names = names


@dataclass(frozen=True)
class Limits:
    seconds: float
    grace: float  # for the teardown, once the time is up
    memory: int | None = None


class Process(Protocol):
    usable: bool
    memory: int  # the most bytes that it was seen to hold

    def run(self, request: Request, limits: Limits, check: Check) -> Observation: ...

    def close(self, allowed: Footprint | None, seconds: float) -> bool:
        """Ends the process. Returns False if the guard had to step in during the teardown."""


class Launcher(Protocol):
    name: str
    fresh: bool  # a new runner starts with clean state

    def start(self, job: Job, check: Check) -> Process: ...


class OtherProcess:
    def __init__(
        self, channel: Channel, end: Ender, cleanup: Cleanup, job: Job, check: Check
    ) -> None:
        """`end` kills the process group, finishes the clean-up, and returns the exit code.

        It is told whether the process has finished its work, and the id of the process.
        """
        self.usable = True
        self.memory = 0
        self._channel, self._cleanup = channel, cleanup
        self._end: Ender | None = end
        self._busy = True
        self._pid = 0
        with contextlib.suppress(OSError):
            channel.send(job)
        try:
            greeting = self._await(float("inf"), check)
        except BaseException:
            self._abandon()
            raise
        if not isinstance(greeting, int):
            fate = self._abandon()
            if not isinstance(greeting, Observation):
                raise CannotStart(fate)
            error = CannotStart(greeting.detail)
            error.missing = greeting.each.keys()
            raise error
        self._pid = greeting

    def run(self, request: Request, limits: Limits, check: Check) -> Observation:
        self.usable = False  # if the wait is given up, its answer must not be taken for another's
        self._send("run", request, limits.seconds)
        answer = self._await(limits.seconds, check, limits.memory)
        if answer is _SILENT:
            system.ring(self._pid)
            if not isinstance(late := self._await(limits.grace, check, limits.memory), Observation):
                self._abandon()
                return Observation(Ending.HUNG)
            return Observation(Ending.HUNG, each=late.each, stopped_at=late.stopped_at)
        if not isinstance(answer, Observation):
            fate = self._abandon()
            too_large = limits.memory is not None and self.memory > limits.memory
            return Observation(Ending.CRASHED, "it took too much memory" if too_large else fate)
        # After being cut short, its threads and higher-scoped fixtures are in an unknown state.
        is_sound = answer.ending not in (Ending.HUNG, Ending.CRASHED, Ending.SPENT)
        self.usable = is_sound and not (answer.is_last or self._cleanup.descendants.has_leaked())
        return answer

    def close(self, allowed: Footprint | None, seconds: float) -> bool:
        answer = None
        try:
            self._cleanup.end_leaked_children()
            if self._end and self._busy:
                system.ring(self._pid)
                self._await(min(seconds, 1), lambda: None)
            if self._end and not self._busy:
                self._send("close", allowed, seconds)
                answer = self._await(seconds, lambda: None)
        finally:
            self._abandon()
        return answer is not False

    def _send(self, *message: object) -> None:
        self._busy = True
        with contextlib.suppress(OSError):  # the wait for its answer will notice
            self._channel.send(message)

    def _await(self, seconds: float, check: Check, memory: int | None = None) -> Any:
        deadline = time.monotonic() + seconds
        while not self._channel.is_ready(min(TICK, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                return _SILENT
            self._note_memory()
            if memory is not None and self.memory > memory:
                return _GONE
            check()
        try:
            answer = self._channel.receive()
        except (EOFError, OSError):
            return _GONE
        self._busy = False
        if memory is None:  # the cap follows from this run, which may have ended within one tick
            self._note_memory()
        return answer

    def _note_memory(self) -> None:
        if self._pid:
            self.memory = max(self.memory, system.resident_bytes(self._pid))

    def _abandon(self) -> str:
        """Ends the process, and returns how it ended. What it still says is lost."""
        self.usable = False
        end, self._end = self._end, None
        self._cleanup.descendants.catch_up()
        code = end(not self._busy, self._pid) if end else None
        self._channel.close()
        return system.describe_exit(code)


def run_once(process: Process, request: Request, limits: Limits, check: Check) -> Observation:
    """Runs one request, and closes the process."""
    try:
        return process.run(request, limits, check)
    finally:
        process.close(request.allowed, limits.grace)


def _path(text: str) -> Path:
    return Path(text)


# The other side may be another Python, which keeps pathlib's classes elsewhere.
_REDUCERS: Any = {**copyreg.dispatch_table, type(Path()): lambda path: (_path, (str(path),))}


def dumps(message: object, reducers: Any = _REDUCERS) -> bytes:
    pickler = Pickler(buffer := BytesIO(), protocol=5)
    pickler.dispatch_table = reducers
    pickler.dump(message)
    return buffer.getvalue()


class _Loader(pickle.Unpickler):
    elements: Elements

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self.elements.unpack if found is Elements.unpack else found


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        connection.settimeout(_STALL_SECONDS)
        self._elements = Elements()
        self._reducers = {**_REDUCERS, Node: self._elements.pack}
        # Made now, since a test may patch this module.
        self._poll = select.poll() if hasattr(select, "poll") else None
        if self._poll:
            self._poll.register(connection, select.POLLIN)

    def send(self, message: object) -> None:
        payload = dumps(message, self._reducers)
        self.connection.sendall(_LENGTH.pack(len(payload)) + payload)

    def is_ready(self, seconds: float | None) -> bool:
        seconds = None if seconds is None else max(seconds, 0)
        if self._poll:  # select() refuses descriptors above 1,023
            return bool(self._poll.poll(None if seconds is None else 1000 * seconds))
        return bool(select.select([self.connection], [], [], seconds)[0])

    def await_message(self, check: Check) -> Any:
        while not self.is_ready(TICK):
            check()
        return self.receive()

    def receive(self) -> Any:
        """Returns the next message. Raises EOFError or OSError once the other side is gone."""
        self.is_ready(None)
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        loader = _Loader(BytesIO(self._read(length)))
        loader.elements = self._elements
        with collector_paused():
            return loader.load()

    def close(self) -> None:
        self.connection.close()

    def _read(self, length: int) -> bytearray:
        content = bytearray(length)
        rest = memoryview(content)
        while rest:
            if not (count := self.connection.recv_into(rest)):
                raise EOFError
            rest = rest[count:]
        return content


def raise_for_faults(observation: Observation, allowed: Footprint | None) -> None:
    """Raises for a fault of ours, or if even the unchanged test cannot be rerun safely."""
    if observation.ending is Ending.BROKEN:
        raise Broken(observation.detail)
    if observation.ending is Ending.UNSAVED and allowed is None:
        raise CannotCopy(observation.detail)
    seen = observation.footprint
    if allowed is None or seen.has_got_through:
        if servers := seen.servers or seen.engines:
            raise ReachesServers(sorted(servers))
