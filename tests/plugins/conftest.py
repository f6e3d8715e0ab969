import importlib.util

import pytest


@pytest.fixture
def using(project):
    def load(module, *entry_points):
        if not importlib.util.find_spec(module):
            pytest.skip(f"needs {module}")
        project.load(*entry_points)

    return load
