"""Reruns beside a real PostgreSQL server, which was there before the run."""

import textwrap

import pytest

from harness import ONE_CULPRIT

MODELS = """
    from django.db import models

    class Product(models.Model):
        cents = models.IntegerField()
        count = models.IntegerField()
        {field}

    def total():
        return sum(p.cents * (p.count - (p.count {sign} 10)) for p in Product.objects.all())
    """
MIGRATION = """
    from django.db import migrations, models

    class Migration(migrations.Migration):
        dependencies = {after}
        operations = [migrations.{operation}]
    """
FIRST = MIGRATION.format(
    after=[],
    operation="""CreateModel("Product", [("id", models.AutoField(primary_key=True)),
            ("cents", models.IntegerField()), ("count", models.IntegerField())])""",
)
NOTE = "models.TextField(default='')"
SECOND = MIGRATION.format(
    after=[("shop", "0001")], operation=f"AddField('Product', 'note', {NOTE})"
)


@pytest.fixture
def django_shop(project, server):
    """Since the last commit, it has gained a migration and a bug."""
    project.load("django", "xdist")
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "shop",
        "USER": "tester",
        "HOST": "127.0.0.1",
        "PORT": server.port,
    }
    settings = f"""
        SECRET_KEY, USE_TZ, INSTALLED_APPS = "x", True, ["shop"]
        DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
        DATABASES = {{"default": {database}}}
        """
    project.write(
        """
        from django.test import TestCase
        from shop.models import Product, total

        class Totals(TestCase):
            @classmethod
            def setUpTestData(cls):
                for count in range(1, 13):
                    Product.objects.create(cents=100, count=count)

            def test_count(self):
                self.assertEqual(Product.objects.count(), 12)

            def test_total(self):
                Product.objects.create(cents=5, count=1)
                self.assertEqual(total(), 7505)
        """
    )
    files = {
        "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\npythonpath = .",
        "settings.py": settings,
        "shop/__init__.py": "",
        "shop/migrations/__init__.py": "",
        "shop/migrations/0001.py": FIRST,
        "shop/models.py": MODELS.format(field="", sign=">="),
    }
    project.commit("Passing", files)
    today = MODELS.format(field=f"note = {NOTE}", sign=">")
    project.save({"shop/migrations/0002.py": SECOND, "shop/models.py": today})


@pytest.mark.parametrize("options", ["", "--reuse-db", "-n2", "--reuse-db -n2"])
def test_django(project, server, django_shop, options):
    # Each worker runs every test, so that both runs make the same databases.
    options = [*options.split(), *["--dist=each"] * ("-n2" in options)]
    assert project.pytest(*options).code == 1
    after_a_plain_run = server.contents()
    run = project.minimize(*options, "--minimize-budget=300")  # each runner makes a database
    assert run.failure["passes_on"] == "HEAD", run.output
    assert run.failure["status"] == "minimal"
    assert server.contents() == after_a_plain_run
    assert len(after_a_plain_run) > 1 or "--reuse-db" not in options


def test_sqlalchemy_with_one_fixed_url(project, server):
    app = f"""
        from sqlalchemy import Column, Integer, MetaData, Table, create_engine, select

        engine = create_engine("postgresql+psycopg://tester@127.0.0.1:{server.port}/shop")
        items = Table("items", MetaData(), Column("count", Integer))

        def discounted(connection):
            return len(connection.execute(select(items).where(items.c.count >= 10)).all())
        """
    project.write(
        """
        from app import discounted, engine, items

        @pytest.fixture(scope="session")
        def connection():
            items.drop(engine, checkfirst=True)
            items.create(engine)
            with engine.connect() as connection:
                connection.execute(items.insert(), [{"count": 0}])  # which holds a lock
                yield connection
            engine.dispose()

        @pytest.mark.parametrize("counts", [list(range(14))], ids=[""])
        def test_discounted(connection, counts):
            with connection.begin_nested() as saved:
                for count in counts:
                    connection.execute(items.insert(), [{"count": count}])
                found = discounted(connection)
                saved.rollback()
            assert found == 4
        """
    )
    project.commit("Passing", {"app.py": app})
    today = textwrap.dedent(app).replace(">= 10", "> 10")
    project.save({"app.py": today.replace("Integer))", "Integer), Column('cents', Integer))")})
    assert project.pytest().code == 1
    after_a_plain_run = server.contents()
    run = project.minimize(f"--minimize-disposable=127.0.0.1:{server.port}")
    assert (run.failure["passes_on"], run.shown()) == ("HEAD", "counts = [10]"), run.output
    assert server.contents() == after_a_plain_run


CLOSING = """
    import asyncio, contextlib, subprocess
    URL = "postgresql://tester@127.0.0.1:{port}/shop"
    SQL = "update accounts set closed = closed + 1 where id = {{}}"

    async def later(statement):
        import psycopg
        async with await psycopg.AsyncConnection.connect(URL) as db:
            await db.execute(statement)

    def close(id):
        {work}
        raise LookupError
    """


@pytest.fixture
def closed(server):
    """Returns how often each account has been closed."""
    rows = "select n id, 0 closed from generate_series(0, 9001) n"
    server.query(f"create table accounts as {rows}", "shop")
    return lambda: dict(server.query("select * from accounts where closed > 0", "shop"))


@pytest.mark.parametrize(
    ("work", "reruns"),
    [
        (
            "import psycopg; db = psycopg.connect(URL); db.execute(SQL.format(id)); db.commit()",
            0,
        ),
        ("import psycopg\n        with psycopg.connect(URL) as db: db.execute(SQL.format(id))", 1),
        (
            "from psycopg2 import connect; db = connect(URL); "
            "db.cursor().execute(SQL.format(id)); db.commit(); db.close()",
            1,
        ),
        (
            "from psycopg2.extras import RealDictConnection; db = RealDictConnection(URL); "
            "db.cursor().execute(SQL.format(id)); db.commit(); db.close()",
            1,
        ),
        ("asyncio.run(later(SQL.format(id)))", 1),
        ("subprocess.run(['psql', URL], input=SQL.format(id), text=True)", 1),
    ],
    ids=["left-open", "psycopg", "psycopg2", "subclass", "async", "psql"],
)
def test_native_client_sends_nothing_in_a_rerun(project, server, closed, work, reruns):
    project.environment["PYTHONWARNINGS"] = "error,ignore::ResourceWarning"
    project.write(
        "import app\ndef test_it(): app.close(9001)",
        app=CLOSING.format(port=server.port, work=work),
    )
    failure = project.minimize().failure
    assert (failure["status"], failure["reruns"], closed()) == ("declined", reruns, {9001: 1})
    assert failure["reason"].endswith(f"minimize_disposable = 127.0.0.1:{server.port}")


def test_older_code_sends_nothing_that_todays_does_not_get_to(project, server, closed):
    work = "1 / id; import psycopg; psycopg.connect(URL, autocommit=True).execute(SQL.format(id))"
    app = CLOSING.format(port=server.port, work=work).replace("raise LookupError", "")
    project.write("import app, psycopg\ndef test_it(): [app.close(n) for n in [0, 9001]]")
    project.commit("Passing", {"app.py": app.replace("1 / id; ", "")})
    project.save({"app.py": app})
    assert (project.minimize().failure["status"] != "error", closed()) == (True, {})


def test_driver_that_is_only_imported_is_no_connection(project):
    project.write(f"import psycopg, psycopg2\n{ONE_CULPRIT}")
    assert project.minimize().shown() == "rows = [77]"


@pytest.mark.parametrize("how", ["fixture", "name", "raw"])
def test_django_on_the_real_database_is_declined(project, server, django_shop, how):
    settings = (project.path / "settings.py").read_text()
    raw = f"psycopg.connect('postgresql://tester@127.0.0.1:{server.port}/shop').close()"
    own = {
        "fixture": "@pytest.fixture(scope='session')\ndef django_db_setup(): pass",
        "name": "",
        "raw": f"@pytest.fixture(autouse=True)\ndef raw(): {raw}",
    }
    name = "DATABASES['default']['TEST'] = {'NAME': 'shop'}" * (how == "name")
    conftest = f"import psycopg, pytest\n{own[how]}"
    project.save({"conftest.py": conftest, "settings.py": f"{settings}\n{name}"})
    run = project.minimize("--reuse-db", "-ktest_total")
    assert run.failure["status"] == "declined", run.output
