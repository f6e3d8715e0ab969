"""PEP 723 metadata, with which `uv run` or `pipx run` runs a file that needs only packages."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable

import pytest

from ... import internals
from ...paths import is_installed
from ...versions.distributions import package_of, pins, script_header
from .writer import Page

_WITH_PYTEST = "raise SystemExit(pytest.main([__file__]))"


def as_a_script(page: Page, item: pytest.Item, files: Iterable[str]) -> Page:
    """The failure went through these `files`. It stays as it is if it needs the project's code."""
    imported = page.modules - sys.stdlib_module_names - {"pytest"}
    homes = [getattr(sys.modules.get(name), "__file__", None) or "" for name in imported]
    if not imported or not all(map(is_installed, homes)):
        return page
    passed = {name for file in files for name in re.findall(r"-packages[/\\](\w+)", file)}
    modules = imported | set(filter(package_of, passed)) - {"_pytest", "pluggy"}
    if (needed := pins(modules, *sorted(_plugins_named_in(page.text, item)))) is None:
        return page
    test = ast.parse(page.text).body[-1]
    is_plain = isinstance(test, ast.FunctionDef) and not (test.args.args or test.decorator_list)
    is_plain &= "pytest" not in page.modules and "\ndef setup" not in page.text.lower()
    header = script_header(sorted(needed) + ["pytest"] * (not is_plain))
    start = f"{getattr(test, 'name', '')}()" if is_plain else _WITH_PYTEST
    text = page.text
    if not is_plain and "import pytest\n" not in text:
        first = rf"^(?=(?:import|from) (?:{'|'.join(imported)})\b)"
        text = re.sub(first, "import pytest\n", text, count=1, flags=re.MULTILINE)
    added = header.count("\n") + text.count("\n") - page.text.count("\n")
    return Page(
        f'{header}{text}\n\nif __name__ == "__main__":\n    {start}\n',
        {line + added for line in page.failing_lines},
        page.modules,
    )


def _plugins_named_in(text: str, item: pytest.Item) -> set[str]:
    """By one of their fixtures, or by a mark."""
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
