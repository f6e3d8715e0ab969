"""Giving each of our processes a test database of its own, where pytest-django makes one."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import json
import os
import sys
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .. import events, system
from ..guard import disk
from ..guard.patching import swapped
from ..guard.rules import Protection
from ..paths import is_installed
from ..values.kinds.opaque import without_addresses

_HAS_ITS_OWN = pytest.StashKey[bool]()
_LONGEST_STEM = 30  # PostgreSQL cuts a name at 63 characters
_MOST_KEPT = 4
_LEDGER = "ledger"  # of the databases that may have to be dropped, since a runner can be killed


class OwnDatabases:
    """A plugin that renames the test databases. On PostgreSQL, later ones copy a migrated one."""

    def __init__(self, config: pytest.Config, protection: Protection) -> None:
        self._folder = protection.databases
        self._is_off = protection.may_reuse_databases and config.getoption("reuse_db", False)
        config.option.reuse_db = self._is_off

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        is_djangos = getattr(fixturedef.func, "__module__", "") == "pytest_django.fixtures"
        if is_djangos and fixturedef.argname == "django_db_setup" and not self._is_off:
            if _HAS_ITS_OWN not in request.config.stash:
                request.config.stash[_HAS_ITS_OWN] = True
                for connection in sys.modules["django.db"].connections.all():
                    self._rename(connection)
        return (yield)

    @functools.cached_property
    def _number(self) -> int:
        """The lowest number that no live process has, so that a killed run leaves few names."""
        number = 0
        with events.unheard:
            while not system.try_to_lock(
                disk.real.open(os.path.join(self._folder, str(number)), os.O_RDWR | os.O_CREAT)
            ):
                number += 1
        return number

    def _rename(self, connection: Any) -> None:
        if connection.vendor not in ("postgresql", "mysql", "microsoft"):
            return
        creation = connection.creation
        name = creation._get_test_db_name()
        name = f"{name[:_LONGEST_STEM]}_{zlib.crc32(name.encode()):08x}_minimize{self._number}"
        connection.settings_dict["TEST"]["NAME"] = name
        self._note(connection, name, None)
        if connection.vendor == "postgresql":
            create = creation.create_test_db
            creation.create_test_db = functools.partial(self._create, connection, create)

    def _create(self, connection: Any, create: Any, *given: Any, **options: Any) -> Any:
        with events.unheard:
            schema = _schema(connection)
            kept = {key: name for _, name, key in _entries(self._folder) if key}
        if schema in kept:
            connection.settings_dict["TEST"]["TEMPLATE"] = kept[schema]
            management = importlib.import_module("django.core.management")
            # Django would run `migrate`, which takes a while even if it has nothing to do.
            with swapped(management, "call_command", lambda *_, **__: None):
                return create(*given, **options)
        name = create(*given, **options)
        if len(kept) < _MOST_KEPT:
            self._note(connection, copy := f"{name}_{schema[:8]}", None)
            with contextlib.suppress(Exception, SystemExit):  # the next one then migrates too
                connection.creation.clone_test_db(suffix=schema[:8], verbosity=0)
                self._note(connection, copy, schema)
        return name

    def _note(self, connection: Any, name: str, schema: str | None) -> None:
        with events.unheard:
            entry = json.dumps([connection.alias, name, schema])
            disk.append(os.path.join(self._folder, _LEDGER), entry.encode())


def _entries(folder: str) -> list[list[Any]]:
    return list(map(json.loads, disk.read(os.path.join(folder, _LEDGER)).splitlines()))


def _schema(connection: Any) -> str:
    """Returns a digest of what a new database is made from: models, migrations and receivers."""
    apps = sys.modules["django.apps"].apps
    loader = importlib.import_module("django.db.migrations.loader").MigrationLoader
    signals = sys.modules["django.db.models.signals"]
    parts: list[object] = [connection.alias]
    for model in apps.get_models(include_auto_created=True):
        meta = model._meta
        fields = [field.deconstruct() for field in meta.local_fields]
        parts += [meta.db_table, fields, sorted(meta.original_attrs.items())]
    files = []
    for app in apps.get_app_configs():
        parts.append(module := loader.migrations_module(app.label)[0])
        with contextlib.suppress(ImportError, AttributeError):
            folders = importlib.import_module(module or ".").__path__ if module else ()
            files += [f for each in folders for f in sorted(Path(each).glob("*.*"))]
    for _, receiver, *_ in (*signals.pre_migrate.receivers, *signals.post_migrate.receivers):
        with contextlib.suppress(AttributeError, TypeError):
            files.append(Path(receiver().__code__.co_filename))
    parts += (file.name if is_installed(file) else disk.read(str(file)) for file in files)
    return hashlib.sha256(without_addresses(ascii(parts)).encode()).hexdigest()


def may_share_one(config: pytest.Config) -> bool:
    """Returns whether a driver may have reached a database that is not this process's own.

    The guard does not see a native driver connect, but each declares its DB-API level.
    """
    modules = list(sys.modules.items())
    drivers = (name for name, each in modules if "apilevel" in getattr(each, "__dict__", ()))
    return _HAS_ITS_OWN not in config.stash and any("sqlite" not in name for name in drivers)


def drop(config: pytest.Config, folder: str) -> None:
    for alias, name in {(alias, name) for alias, name, _ in _entries(folder)}:
        try:
            blocker = config.stash[sys.modules["pytest_django.plugin"].blocking_manager_key]
            connection = sys.modules["django.db"].connections[alias]
            with blocker.unblock(), connection._nodb_cursor() as cursor:
                cursor.execute(f"DROP DATABASE IF EXISTS {connection.ops.quote_name(name)}")
        except Exception as error:
            with contextlib.suppress(OSError):
                print(f"\npytest-minimize: cannot drop {name}: {error!r}", file=sys.stderr)
