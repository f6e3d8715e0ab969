"""Keeping another version of the code away from the databases of the real run."""

from __future__ import annotations

import contextlib
import json
import sys
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .. import events
from ..guard import disk

_HAS_ITS_OWN = pytest.StashKey[bool]()
_LONGEST_STEM = 32  # PostgreSQL cuts a name at 63 characters


class OwnDatabases(NamedTuple):
    """A plugin. pytest-django's test databases get new names, and are never reused."""

    suffix: str
    ledger: Path  # of those that may have to be dropped, since a runner can be killed

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.reuse_db = False

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        is_djangos = getattr(fixturedef.func, "__module__", "") == "pytest_django.fixtures"
        if is_djangos and fixturedef.argname == "django_db_setup":
            request.config.stash[_HAS_ITS_OWN] = True
            for connection in sys.modules["django.db"].connections.all():
                self._rename(connection)
        return (yield)

    def _rename(self, connection: Any) -> None:
        if connection.vendor not in ("postgresql", "mysql", "microsoft"):
            return
        if not (name := connection.creation._get_test_db_name()).endswith(self.suffix):
            name = f"{name[:_LONGEST_STEM]}_{zlib.crc32(name.encode()):08x}_{self.suffix}"
            connection.settings_dict["TEST"]["NAME"] = name
            with events.unheard:
                disk.append(str(self.ledger), json.dumps([connection.alias, name]).encode())


def may_share_one(config: pytest.Config) -> bool:
    """The guard does not see a native driver connect, but each declares its DB-API level."""
    modules = list(sys.modules.items())
    drivers = (name for name, each in modules if "apilevel" in getattr(each, "__dict__", ()))
    return _HAS_ITS_OWN not in config.stash and any("sqlite" not in name for name in drivers)


def drop(config: pytest.Config, ledger: Path) -> None:
    for line in set(disk.read(str(ledger)).splitlines()):
        alias, name = json.loads(line)
        try:
            blocker = config.stash[sys.modules["pytest_django.plugin"].blocking_manager_key]
            connection = sys.modules["django.db"].connections[alias]
            with blocker.unblock(), connection._nodb_cursor() as cursor:
                cursor.execute(f"DROP DATABASE IF EXISTS {connection.ops.quote_name(name)}")
        except Exception as error:
            with contextlib.suppress(OSError):
                print(f"\npytest-minimize: cannot drop {name}: {error!r}", file=sys.stderr)
