"""Messages between our own processes, over a socket that no one else holds."""

from __future__ import annotations

import copyreg
import pickle
import select
import socket
import struct
from io import BytesIO
from pathlib import Path
from pickle import Pickler
from typing import Any

from ..shapes.tree import collector_paused

_LENGTH = struct.Struct("!Q")
_STALL_SECONDS = 30  # a peer that stops in the middle of a message is gone


def _path(text: str) -> Path:
    return Path(text)


# The other side may be another Python, which keeps pathlib's classes elsewhere.
_REDUCERS: Any = {**copyreg.dispatch_table, type(Path()): lambda path: (_path, (str(path),))}


def dumps(message: object) -> bytes:
    pickler = Pickler(buffer := BytesIO(), protocol=5)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(message)
    return buffer.getvalue()


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        connection.settimeout(_STALL_SECONDS)
        # Bound now, since a test may patch these modules.
        self._loads = pickle.loads
        self._poll = select.poll() if hasattr(select, "poll") else None
        if self._poll:
            self._poll.register(connection, select.POLLIN)

    def send(self, message: object) -> None:
        payload = dumps(message)
        self.connection.sendall(_LENGTH.pack(len(payload)) + payload)

    def is_ready(self, seconds: float | None) -> bool:
        if self._poll:  # select() refuses descriptors above 1,023
            return bool(self._poll.poll(None if seconds is None else 1000 * max(seconds, 0)))
        return bool(select.select([self.connection], [], [], seconds)[0])

    def receive(self) -> Any:
        """Raises EOFError or OSError once the other side is gone."""
        self.is_ready(None)
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        with collector_paused():
            return self._loads(self._read(length))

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
