"""Application tests, with their data in factories, databases, HTTP mocks and snapshots."""

import json
import subprocess
import textwrap

import pytest

from harness import any_values

BUG = 'import os\nBUG = "FIXED" not in os.environ\n'
USERS = [{"id": n, "address": None if n == 7 else {"city": "Oslo"}} for n in range(12)]


@pytest.fixture
def shop(project, using):
    using("pytest_django", "django")
    settings = """
        SECRET_KEY = "x"
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
        DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
        USE_TZ = True
    """
    models = """
        from django.db import models

        class Product(models.Model):
            name = models.CharField(max_length=40)
            count = models.IntegerField(default=1)

        def shares():
            return [1 / p.count for p in Product.objects.all() if BUG or p.count]
    """
    files = {
        "settings.py": settings,
        "shop/__init__.py": "",
        "shop/models.py": BUG + textwrap.dedent(models),
    }
    project.save(
        {**files, "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\npythonpath = ."},
    )


@pytest.mark.parametrize("make", ["ProductFactory(", "baker.make(Product, "])
def test_django_rows_from_a_factory(project, shop, using, make):
    using("factory")
    using("model_bakery")
    project.write(
        f"""
        import factory
        from model_bakery import baker
        from shop.models import Product, shares

        class ProductFactory(factory.django.DjangoModelFactory):
            class Meta:
                model = Product
            name = factory.Sequence(str)

        @pytest.fixture
        def catalogue(db):
            return [{make}count=n - 41) for n in range(60)]

        def test_shares(catalogue):
            assert len(shares()) == 59
        """
    )
    run = project.minimize()
    assert "does not matter" not in run.told
    assert "range(60)" not in "".join(step.partition("#")[0] for step in run.steps())
    assert run.failure["file"]
    project.assert_faithful(run.failure)


def test_django_fixture_files(project, shop):
    rows = [{"model": "shop.product", "pk": n, "fields": {"count": n - 41}} for n in range(1, 60)]
    project.save({"shop/fixtures/products.json": json.dumps(rows)})
    project.write(
        """
        from django.test import TestCase
        from shop.models import shares

        class Shares(TestCase):
            fixtures = ["products.json"]

            def test_shares(self):
                self.assertEqual(len(shares()), 58)
        """
    )
    run = project.minimize()
    assert run.summary_of().count("shop.product") == 1
    project.assert_faithful(run.failure)


def test_django_polluter_that_leaves_rows_behind(project, shop):
    project.write(
        """
        from shop.models import Product

        @pytest.fixture(scope="module")
        def imported(django_db_setup, django_db_blocker):
            with django_db_blocker.unblock():
                Product.objects.create(count=1)

        def test_import(imported, db):
            pass

        def test_empty(db):
            assert not Product.objects.count()
        """
    )
    assert project.minimize().failure["after"] == ["test_it.py::test_import"]


def test_fastapi_with_sqlalchemy(project, using):
    using("fastapi")
    using("sqlalchemy")
    project.environment["PYTHONWARNINGS"] = ""
    app = """
        from fastapi import Depends, FastAPI
        from sqlalchemy import select
        from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

        class Base(DeclarativeBase):
            pass

        class User(Base):
            __tablename__ = "user"
            id: Mapped[int] = mapped_column(primary_key=True)
            name: Mapped[str]

        def get_session():
            raise NotImplementedError

        api = FastAPI()

        @api.get("/initials")
        def initials(session=Depends(get_session)):
            return [u.name[0] for u in session.scalars(select(User)) if BUG or u.name]
    """
    project.write(
        """
        from fastapi.testclient import TestClient
        from sqlalchemy import StaticPool, create_engine
        from sqlalchemy.orm import Session
        from app import Base, User, api, get_session

        @pytest.fixture
        def session():
            arguments = {"check_same_thread": False}
            engine = create_engine("sqlite://", connect_args=arguments, poolclass=StaticPool)
            Base.metadata.create_all(engine)
            with Session(engine) as session:
                api.dependency_overrides[get_session] = lambda: session
                yield session

        @pytest.fixture
        def users(session):
            users = [User(name="x" * (n % 37)) for n in range(1, 50)]
            session.add_all(users)
            session.commit()
            return users

        def test_initials(users):
            assert len(TestClient(api).get("/initials").json()) == 48
        """,
        app=BUG + textwrap.dedent(app),
    )
    run = project.minimize()
    text = project.standalone(run.failure)
    assert "for n in [37]" in text
    assert 'get("/initials")' in text


def client(library):
    return f"""{BUG}
import {library}

def cities():
    users = {library}.get("http://127.0.0.1:9/users").json()
    return [(u["address"] if BUG else u["address"] or {{}}).get("city") for u in users]
"""


@pytest.mark.parametrize(
    ("module", "library", "head", "step"),
    [
        (
            "responses",
            "requests",
            "@responses.activate\ndef test_it():",
            "responses.get(URL, json=DATA)",
        ),
        ("respx", "httpx", "@respx.mock\ndef test_it():", "respx.get(URL).respond(200, json=DATA)"),
        ("pytest_httpx", "httpx", "def test_it(httpx_mock):", "httpx_mock.add_response(json=DATA)"),
    ],
)
def test_the_body_given_to_an_http_mock(project, using, module, library, head, step):
    using(module, *[module] * module.startswith("pytest"))
    step = step.replace("URL", "'http://127.0.0.1:9/users'").replace("DATA", repr(USERS))
    project.write(
        f"import {module}, app\n{head}\n    {step}\n    app.cities()", app=client(library)
    )
    assert 'json=[{"address": None}]' in project.standalone(project.minimize().failure)


@any_values
def test_a_cassette(project, using):
    using("vcr")

    def exchange(path, body):
        request = {"body": None, "headers": {}, "method": "GET", "uri": f"http://127.0.0.1:9{path}"}
        status = {"code": 200, "message": "OK"}
        response = {"body": {"string": json.dumps(body)}, "headers": {}, "status": status}
        return {"request": request, "response": response}

    exchanges = [*(exchange(f"/{n}", n) for n in range(9)), exchange("/users", USERS)]
    cassette = pytest.importorskip("yaml").dump({"interactions": exchanges, "version": 1})
    project.save({"cassettes/users.yaml": cassette})
    project.write(
        """
        import vcr, app

        @vcr.use_cassette("cassettes/users.yaml", record_mode="none")
        def test_cities():
            app.cities()
        """,
        app=client("requests"),
    )
    text = project.standalone(project.minimize().failure)
    assert "Oslo" not in text
    assert text.count("uri") == 1
    assert (project.path / "cassettes/users.yaml").read_text() == cassette


def test_a_shared_data_folder(project, using):
    using("pytest_datadir", "pytest_datadir.plugin")
    project.save({f"data/{n}.txt": f"{n}\n{n + 9}\n" for n in range(9)})
    project.write(
        """
        import app

        def test_folder(shared_datadir):
            app.shares(shared_datadir)
        """,
        app=f"""{BUG}
def shares(folder):
    numbers = [int(n) for path in folder.iterdir() for n in path.read_text().split()]
    return [1 / n for n in numbers if BUG or n]
""",
    )
    assert project.standalone(project.minimize().failure).count("write_text") == 1


def test_a_template_folder(project, using):
    using("jinja2")
    rows = "".join(f"<li>item {n}</li>\n" for n in range(40))
    pages = {
        "page.html": rows + '{% include "price.html" %}',
        "price.html": rows + "{{ 5 | money }}",
    }
    project.save({f"templates/{name}": text for name, text in pages.items()})
    project.write(
        "import app\ndef test_page():\n    app.pages.get_template('page.html').render()",
        app=f"""{BUG}
import jinja2

pages = jinja2.Environment(loader=jinja2.FileSystemLoader("templates"))
pages.filters["money"] = lambda cents: cents.strip() if BUG else str(cents)
""",
    )
    assert "<li>" not in project.standalone(project.minimize().failure)


@pytest.mark.parametrize(
    ("module", "plugins", "check", "update"),
    [
        ("syrupy", ["syrupy"], "assert ACTUAL == snapshot", "--snapshot-update"),
        ("syrupy", ["syrupy"], "snapshot.assert_match(ACTUAL)", "--snapshot-update"),
        (
            "pytest_regressions",
            ["pytest_datadir.plugin", "pytest_regressions.plugin"],
            "data_regression.check(ACTUAL)",
            "--force-regen",
        ),
    ],
)
def test_a_golden_file_is_taken_from_the_reference(project, using, module, plugins, check, update):
    using(module, *plugins)
    project.environment["PYTHONWARNINGS"] = ""
    fixture = "snapshot" if module == "syrupy" else "data_regression"
    app = "import html\ndef page(lines):\n    return {'lines': list(map(html.escape, lines))}"
    project.save({"page.txt": "\n".join([*map(str, range(50)), "salt & pepper"])})
    project.write(
        f"""
        import pathlib, app

        def test_page({fixture}):
            lines = pathlib.Path("page.txt").read_text().splitlines()
            assert len(lines) == 51
            {check.replace("ACTUAL", "app.page(lines)")}
        """,
        app=app,
    )
    project.pytest(update)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Passing"]):
        subprocess.run([*git, *words], cwd=project.path, check=True)
    project.write(app=app.replace("html.escape", "str"))
    run = project.minimize("--minimize-against=HEAD")
    assert '== {"lines": ["&amp;"]}' in run.steps()[-1]
    assert run.failure["file"]
    project.write(app=app)
    assert project.replay(run.failure).code == 0
