"""Holding one process of a rerun to the rule for servers."""

from __future__ import annotations

import os
from collections.abc import Collection

from .. import system
from . import drivers
from .audit import Action, Verb
from .servers import Server, Servers, connections


class Reach:
    def __init__(self, servers: Servers | None) -> None:
        """With no `servers`, every one may be reached."""
        self.has_a_new_one = False  # it has reached a server that came up during this run
        self.engines: set[str] = set()  # of containers, that it has talked to
        self.down: set[str] = set()  # nothing listened there at its last try
        self._servers = servers
        self._descriptors: list[int] = []
        self._up: set[Server] = set()
        self._names: dict[int | None, str] = {}  # the host that was last looked up, by port
        self._judged = set(connections().values()) if servers else set()

    def note_name(self, host: str, port: object) -> None:
        self._names[port if isinstance(port, int) else None] = host

    def name_of(self, server: Server) -> str:
        return server.called(self._names.get(server.port))

    def is_off_limits(self, server: Server, were_down: Collection[str] = ()) -> bool:
        """Returns whether the rerun may not reach that server.

        If it is among those that `were_down` for the unchanged test, the user has started it since.
        """
        self._judged.add(server)
        if (servers := self._servers) is None or server in self._up or servers.is_named(server):
            return False
        if servers.was_there(server):
            if server.starts_containers:
                self.engines.add(str(server))
            return not server.starts_containers and not drivers.is_to_a_test_database()
        if (is_up := server.is_up()) is False:
            self.down.add(str(server))
            return False
        if is_up is None or str(server) in were_down:
            return True
        self._up.add(server)
        self.down.discard(str(server))
        self.has_a_new_one = True
        return False

    def is_named(self, action: Action) -> bool:
        """Returns whether the action leads to a server that the user has called disposable."""
        if not (self._servers and self._servers.named):
            return False
        if action.verb is Verb.LOOK_UP:
            return any(Server.named(name).host == action.target for name in self._servers.named)
        return action.verb is Verb.CONNECT and self._servers.is_named(action.detail)

    def is_known(self, server: Server) -> bool:
        """Returns whether a server that is seen connected was the user's all along."""
        servers = self._servers
        return bool(servers and servers.was_there(server) and self.is_off_limits(server))

    def reached_unseen(self) -> list[Server]:
        """Returns the servers that are off limits, and that native code has connected to."""
        if not self._servers:
            return []
        before, self._descriptors = self._descriptors, system.open_descriptors()
        if before == self._descriptors and os.name == "posix":  # this runs thrice in each rerun
            return []
        return list(filter(self.is_known, set(connections().values()) - self._judged))
