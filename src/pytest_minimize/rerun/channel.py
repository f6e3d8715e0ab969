"""Messages between our own processes, over a socket that no one else holds."""

from __future__ import annotations

import pickle
import select
import socket
import struct
from typing import Any

from ..shapes.tree import collector_paused

_LENGTH = struct.Struct("!Q")
_STALL_SECONDS = 30  # a peer that stops in the middle of a message is gone


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        connection.settimeout(_STALL_SECONDS)
        # Bound now, since a test may patch these modules.
        self._dumps, self._loads = pickle.dumps, pickle.loads
        self._poll = select.poll() if hasattr(select, "poll") else None
        if self._poll:
            self._poll.register(connection, select.POLLIN)

    def send(self, message: object) -> None:
        payload = self._dumps(message, pickle.HIGHEST_PROTOCOL)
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
