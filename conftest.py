import contextlib

pytest_plugins = ["pytester", "harness"]

with contextlib.suppress(ImportError):  # `tox -e bare` has only pytest
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
    settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--isolations", default="fork", help="Any of fork,spawn,none.")
