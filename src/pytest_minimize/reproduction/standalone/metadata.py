"""PEP 723 metadata, with which `uv run` or `pipx run` runs a file that needs only packages."""

from __future__ import annotations

import ast
import re
import sys
import unittest
from collections.abc import Iterable

import pytest

from ... import internals
from ...paths import is_installed
from ...versions.distributions import package_of, pins, script_header
from .definitions import file_of_module
from .writer import Page

_WITH_PYTEST = "raise SystemExit(pytest.main([__file__]))"


def as_a_script(page: Page, item: pytest.Item, files: Iterable[str]) -> Page:
    """Adds the metadata, unless it needs the project's code. The failure went through `files`."""
    imported = page.modules - sys.stdlib_module_names - {"pytest"}
    if not imported or not all(is_installed(file_of_module(name)) for name in imported):
        return page
    passed = {name for file in files for name in re.findall(r"-packages[/\\](\w+)", file)}
    modules = imported | set(filter(package_of, passed)) - {"_pytest", "pluggy"}
    if (needed := pins(modules, *sorted(_plugins_named_in(page.text, item)))) is None:
        return page
    text, start = page.text, _start(page, item)
    header = script_header(sorted(needed) + ["pytest"] * (start is _WITH_PYTEST))
    if start is _WITH_PYTEST and "import pytest\n" not in text:
        first = rf"^(?=(?:import|from) (?:{'|'.join(imported)})\b)"
        text = re.sub(first, "import pytest\n", text, count=1, flags=re.MULTILINE)
    added = header.count("\n") + text.count("\n") - page.text.count("\n")
    return page.shifted(f'{header}{text}\n\nif __name__ == "__main__":\n    {start}\n', added)


def _start(page: Page, item: pytest.Item) -> str:
    """Returns the statement that runs the test, without pytest if that is not needed."""
    if "pytest" in page.modules or re.search(r"^def (?i:setup)| def setup_", page.text, re.M):
        return _WITH_PYTEST
    test = ast.parse(page.text).body[-1]
    if isinstance(test, ast.FunctionDef) and not (test.args.args or test.decorator_list):
        return f"{test.name}()"
    is_a_case = issubclass(getattr(item, "cls", None) or object, unittest.TestCase)
    is_imported = "import unittest" in page.text.splitlines()
    is_in_its_class = isinstance(test, ast.ClassDef)
    return "unittest.main()" if is_a_case and is_imported and is_in_its_class else _WITH_PYTEST


def _plugins_named_in(text: str, item: pytest.Item) -> set[str]:
    """Returns the plugins whose fixtures or marks the text names."""
    words, plugins = set(re.findall(r"\w+", text)), item.config.pluginmanager
    marks = {mark.partition("_")[0] for mark in re.findall(r"pytest\.mark\.(\w+)", text)}
    fixtures = (chain[-1] for n, chain in internals.fixture_definitions(item).items() if n in words)
    packages = {str(each.func.__module__).partition(".")[0] for each in fixtures}
    return {
        distribution.project_name
        for plugin, distribution in plugins.list_plugin_distinfo()
        if plugins.get_name(plugin) in marks
        or getattr(plugin, "__name__", "").partition(".")[0] in packages
    }
