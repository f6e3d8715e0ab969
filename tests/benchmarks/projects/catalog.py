"""The published projects, at fixed releases."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Project:
    name: str
    before: str  # the earlier release, which plays the last commit
    version: str
    kind: str
    source: str  # a pattern for the files to break
    needs: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def package(self):
        """The folder in which the two releases differ."""
        parts = self.source.split("/")
        return "/".join(parts[: 2 if parts[0] == "src" else 1])


# The plugin's rules were written against breaks in these.
TUNED = [
    Project("tomlkit", "0.14.0", "0.15.3", "parser", "tomlkit/*.py", ("pyyaml",), ("tests",)),
    Project(
        "flask",
        "3.1.0",
        "3.1.3",
        "web framework",
        "src/flask/**/*.py",
        ("pytest==8.4.2", "werkzeug==3.1.3", "asgiref", "python-dotenv"),
    ),
    Project("sqlobject", "3.13.1", "3.14.0", "ORM", "sqlobject/*.py", (), ("sqlobject/tests",)),
    Project(
        "aiostream",
        "0.7.2",
        "0.8.2",
        "async library",
        "aiostream/stream/*.py",
        ("pytest-asyncio", "pytest-cov"),
    ),
    Project("sqlite-utils", "4.2.2", "4.4", "CLI", "sqlite_utils/*.py", ("hypothesis", "cogapp")),
    Project(
        "django-filter",
        "25.2",
        "26.2",
        "on Django",
        "django_filters/*.py",
        ("pytest-django", "djangorestframework", "pytz", "markdown"),
        ("--ds=tests.settings",),
    ),
    Project("cachetools", "8.0.0", "8.0.5", "on unittest", "src/cachetools/*.py"),
]

FIELD = [
    Project(
        "django-model-utils",
        "4.5.1",
        "5.0.0",
        "Django application, database",
        "model_utils/*.py",
        ("pytest-django", "django==5.1.4", "time-machine", "pytest-cov"),
        ("--ds=tests.settings", "--ignore=tests/test_managers/test_join_manager.py"),
        {"SQLITE": "1"},
    ),
    Project(
        "flask-sqlalchemy",
        "3.0.5",
        "3.1.1",
        "Flask extension, database",
        "src/flask_sqlalchemy/*.py",
        ("sqlalchemy==2.0.35", "flask==2.3.3", "pytest==8.4.2"),
        ("-Wignore",),
    ),
    Project(
        "tablib",
        "3.9.0",
        "3.10.0",
        "tables, data files",
        "src/tablib/**/*.py",
        ("odfpy", "openpyxl", "pandas", "pyyaml", "tabulate", "xlrd", "xlwt", "pytest-cov"),
    ),
    Project(
        "twine",
        "6.1.0",
        "6.2.0",
        "command-line tool, HTTP mocks",
        "twine/**/*.py",
        ("pretend", "pytest-socket", "pytest-rerunfailures", "build"),
        ("--ignore=tests/test_integration.py", "--ignore=tests/test_check.py"),
    ),
    Project("pyjwt", "2.14.0", "2.15.1", "tokens, key files", "jwt/*.py", ("cryptography",)),
    Project(
        "wtforms",
        "3.2.2",
        "3.3.2",
        "forms",
        "src/wtforms/**/*.py",
        ("babel==2.16.0", "email_validator"),
    ),
    Project("pathspec", "1.0.4", "1.1.1", "file patterns, on unittest", "pathspec/**/*.py"),
    Project(
        "humanize",
        "4.15.0",
        "4.17.0",
        "formatting",
        "src/humanize/*.py",
        ("freezegun",),
        ("--ignore=tests/test_benchmarks.py",),
    ),
]
