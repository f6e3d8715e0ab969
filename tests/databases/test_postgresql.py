"""Today's code and the reference share one real PostgreSQL server."""

import textwrap

import pytest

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
    run = project.minimize()
    assert (run.failure["passes_on"], run.shown()) == ("HEAD", "counts = [10]"), run.output
    assert server.contents() == after_a_plain_run
