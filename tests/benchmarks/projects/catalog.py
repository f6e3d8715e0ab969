"""The published projects, at fixed releases."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    kind: str
    source: str  # a pattern for the files to break
    needs: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()


PROJECTS = [
    Project("tomlkit", "0.15.3", "parser", "tomlkit/*.py", ("pyyaml",), ("tests",)),
    Project(
        "flask",
        "3.1.3",
        "web framework",
        "src/flask/**/*.py",
        ("pytest==8.4.2", "werkzeug==3.1.3", "asgiref", "python-dotenv"),
    ),
    Project("sqlobject", "3.14.0", "ORM", "sqlobject/*.py", (), ("sqlobject/tests",)),
    Project("petl", "1.8.2", "data library", "petl/transform/*.py", (), ("petl/test/transform",)),
    Project(
        "aiostream",
        "0.8.2",
        "async library",
        "aiostream/stream/*.py",
        ("pytest-asyncio", "pytest-cov"),
    ),
    Project("sqlite-utils", "4.4", "CLI", "sqlite_utils/*.py", ("hypothesis", "cogapp")),
    Project(
        "django-filter",
        "26.2",
        "on Django",
        "django_filters/*.py",
        ("pytest-django", "djangorestframework", "pytz", "markdown"),
        ("--ds=tests.settings",),
    ),
    Project("cachetools", "8.0.5", "on unittest", "src/cachetools/*.py"),
]

# No rule of the plugin was written against these.
UNSEEN = [
    Project("click", "8.5.1", "CLI", "src/click/*.py"),
    Project("marshmallow", "4.4.0", "validation", "src/marshmallow/*.py", ("simplejson", "tzdata")),
    Project("tinydb", "4.9.0", "database", "tinydb/*.py", ("pytest-cov", "pyyaml")),
    Project(
        "bottle",
        "0.13.5",
        "web framework",
        "bottle.py",
        (),
        ("test", "--ignore=test/test_server.py"),
    ),
    Project("jinja2", "3.1.6", "templates", "src/jinja2/*.py", ("trio",)),
    Project(
        "voluptuous", "0.16.0", "validation", "voluptuous/*.py", (), ("voluptuous/tests/tests.py",)
    ),
]
