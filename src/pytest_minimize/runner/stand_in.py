"""Running a file as if it lay beside a test, with nothing written into the user's project."""

from __future__ import annotations

import ast
import sys
import types
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest

from .. import internals

VARIABLE = "PYTEST_MINIMIZE_STAND_IN"


class StandIn:
    """A plugin that collects the file in the place of whatever test module pytest is given."""

    def __init__(self, file: Path) -> None:
        self._file = file

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> object:
        file, config = self._file, parent.config

        def load() -> types.ModuleType:
            sys.modules[file.stem] = module = types.ModuleType(file.stem)
            module.__file__ = str(module_path.with_name(file.name))
            if config.getoption("assertmode") == "plain":
                SourceFileLoader(file.stem, str(file)).exec_module(module)
                return module
            tree = ast.parse(source := file.read_bytes())
            internals.rewrite_asserts(tree, source, str(file), config)
            exec(compile(tree, file, "exec", dont_inherit=True), vars(module))
            return module

        return internals.module_loaded_by(load, module_path, parent)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if not isinstance(item, pytest.DoctestItem)]
