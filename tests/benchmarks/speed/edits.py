"""How soon the edit is named, and how long the whole answer takes, over a plain run."""

import json
import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

from history import commit
from running import ENVIRONMENT, PYTEST, project, quickest, timed

TUTORIAL = (Path(__file__).parents[3] / "docs" / "tutorial.md").read_text()
WORDS = """
def initials(name):
    parts = name.split()
    return "".join(part[0].upper() for part in parts)

def slug(title):
    words = [word.strip(".,!") for word in title.lower().split()]
    return "-".join(filter(None, words))
"""
CASES = """
import pytest, words

@pytest.mark.parametrize("n", range(250))
def test_slug(n):
    assert words.slug(f"Chapter {n}, at last!") == f"chapter-{n}-at-last"

@pytest.mark.parametrize("n", range(1000))
def test_initials(n):
    assert words.initials(f"ada {n} lovelace") == f"A{str(n)[0]}L"
"""
SETTINGS = """
SECRET_KEY, USE_TZ, ROOT_URLCONF = "benchmark", True, "lending.views"
INSTALLED_APPS = [f"django.contrib.{name}" for name in ("contenttypes", "auth", "sessions")]
INSTALLED_APPS.append("lending")
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
"""
MODELS = """
from django.db import models

class Reader(models.Model):
    kind = models.CharField(max_length=20)

class Loan(models.Model):
    reader = models.ForeignKey(Reader, models.CASCADE)
    days = models.IntegerField()
"""
FEES = """
FREE_DAYS = {"adult": 14, "child": 21, "staff": 60}
CENTS_A_DAY = 20

def late_days(loan):
    allowed = FREE_DAYS[loan.reader.kind]
    return max(loan.days - allowed, 0)

def fee(loan):
    cents = late_days(loan) * CENTS_A_DAY
    if cents > 500:
        cents = 500
    return cents

def owed(reader):
    total = 0
    for loan in reader.loan_set.all():
        total += fee(loan)
    return total
"""
TIDIED_FEES = """
FREE_DAYS = {"adult": 14, "children": 21, "staff": 60}
DAILY_CENTS, MOST_CENTS = 20, 50

def late_days(loan):
    return max(0, loan.days - FREE_DAYS[loan.reader.kind])

def fee(loan):
    return min(late_days(loan) * DAILY_CENTS, MOST_CENTS)

def owed(reader):
    return sum(map(fee, reader.loan_set.select_related("reader")))
"""
VIEWS = """
from django.http import JsonResponse
from django.urls import path
from lending import fees, models

def account(request, number):
    return JsonResponse({"owed": fees.owed(models.Reader.objects.get(pk=number))})

urlpatterns = [path("readers/<int:number>/", account)]
"""
LENDING = """
import pytest
from lending import fees
from lending.models import Loan, Reader

pytestmark = pytest.mark.django_db

def reader_with(kind, loans):
    reader = Reader.objects.create(kind=kind)
    for days in loans:
        Loan.objects.create(reader=reader, days=days)
    return reader

@pytest.mark.parametrize("kind", ["adult", "child", "staff"])
@pytest.mark.parametrize("days", range(8))
def test_on_time(client, kind, days):
    reader = reader_with(kind, [days, 3, 9, 12])
    assert client.get(f"/readers/{reader.pk}/").json() == {"owed": 0}

@pytest.mark.parametrize("late", range(12))
def test_late(late):
    reader = reader_with("adult", [2, 14 + late, 7, 11])
    assert fees.owed(reader) == 20 * late
"""


def tutorial(folder):
    spans, test, more = re.findall(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)
    spans = spans.replace("[0], end)", "[0], max(result[-1][1], end))")
    project(folder, spans=spans, test_spans=test + more)
    return "spans.py", spans.replace("= []", "= list()").replace("start <=", "start <")


def many_failures(folder):
    project(folder, words=WORDS, test_words=CASES)
    return "words.py", WORDS.replace('".,!"', '".,"').replace("parts", "names")


def django(folder):
    project(folder, settings=SETTINGS, test_lending=LENDING)
    project(folder / "lending", __init__="", models=MODELS, fees=FEES, views=VIEWS)
    (folder / "lending/pytest.ini").unlink()
    settings = "DJANGO_SETTINGS_MODULE = settings\naddopts = -p pytest_django.plugin"
    (folder / "pytest.ini").write_text(f"[pytest]\n{settings}\n")
    return "lending/fees.py", TIDIED_FEES


def watched(folder, *arguments):
    """The seconds until the last edit was printed and until the end, and the failures."""
    shutil.rmtree(folder / ".minimize", ignore_errors=True)
    command = [*PYTEST, "-pminimize", "--minimize", "--minimize-report=report.json", *arguments]
    began, shown = time.perf_counter(), None
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE) as run:
        for line in run.stdout:
            shown = time.perf_counter() - began if b"with this undone" in line else shown
    seconds = time.perf_counter() - began
    failures = json.loads((folder / "report.json").read_text())["failures"]
    assert all(failure["change"] for failure in failures)
    return shown, seconds, [failure["status"] for failure in failures]


def edits(folder, options):
    for name, make in (
        ("The tutorial", tutorial),
        ("A Django application with two mistakes", django),
        ("One edit that fails 250 of 1,250 tests", many_failures),
    ):
        file, edited = make(home := folder / make.__name__)
        (home / ".gitignore").write_text("__pycache__\nreport.json\n")
        commit(home)
        (home / file).write_text(edited)
        spawning = partial(watched, home, "--minimize-isolation=spawn")
        plain, (shown, whole, statuses), spawned = quickest(
            partial(timed, PYTEST, home), partial(watched, home), spawning, times=3
        )
        causes = len(statuses) - statuses.count("duplicate")
        for what, seconds, base in (
            ("until the edits are printed", shown, plain),
            (f"for each of {causes} causes of {len(statuses)} failures", whole / causes, plain),
            ("with spawn, over fork", spawned[1], whole),
        ):
            measured = f"{seconds:.2f} s against {base:.2f} s"
            yield f"{name}: {what}", measured, f"{seconds / base:.1f} times"
