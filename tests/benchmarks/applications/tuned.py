"""The applications that the rules were written against. Each has its files and its fix."""

PAYROLL = {
    "app.py": """
def payslips(staff, rates):
    hours = [person["hours"] + person["overtime"] for person in staff]
    return [
        f"{person['name'].title()}: {worked * rates[person['grade']]:.2f}"
        for person, worked in zip(staff, hours)
    ]
""",
    "test_app.py": """
import pytest, app

@pytest.fixture
def rates():
    return {f"grade {n}": 12.5 + n for n in range(12)}

@pytest.fixture
def staff():
    return [
        {
            "name": f"person {n}",
            "desk": f"floor {n % 4}",
            "grade": f"grade {n % 12}",
            "hours": 30 + n % 9,
            "overtime": None if n == 53 else n % 5,
        }
        for n in range(120)
    ]

def test_payslips(staff, rates):
    assert len(app.payslips(staff, rates)) == len(staff)
""",
}

PRICE_LIST = {
    "app.py": """
import csv

def shelf_labels(path):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    prices = [float(row["price"]) for row in rows]
    return [f"{row['item']} {price / int(row['pack']):.2f}" for row, price in zip(rows, prices)]
""",
    "prices.csv": "sku,item,supplier,price,pack\n"
    + "".join(
        f"A{n},item {n},firm {n % 7},{'$4.20' if n == 211 else n / 4},{1 + n % 6}\n"
        for n in range(400)
    ),
    "test_app.py": """
import app

def test_labels():
    assert len(app.shelf_labels("prices.csv")) == 400
""",
}

DEPLOYMENT = {
    "app.py": """
def plan(text):
    settings = dict(line.split("=", 1) for line in text.splitlines())
    workers = int(settings["WORKERS"])
    address = f"{settings['HOST']}:{int(settings['PORT'])}"
    return [f"{address}/{number}" for number in range(workers)]
""",
    "test_app.py": """
import pytest, app

@pytest.fixture
def settings():
    flags = [f"FEATURE_{n}={n % 2}" for n in range(40)]
    return "\\n".join(["HOST=shop.internal", *flags[:25], "WORKERS=auto", *flags[25:], "PORT=8443"])

def test_plan(settings):
    assert app.plan(settings)
""",
}

ACCESS_LOG = {
    "app.py": """
import json

def traffic(path):
    with open(path) as file:
        hits = [json.loads(line) for line in file]
    sizes = [hit["bytes"] for hit in hits]
    totals = {}
    for hit, size in zip(hits, sizes):
        section = hit["request"]["path"].split("/")[1]
        totals[section] = totals.get(section, 0) + size
    return totals
""",
    "access.jsonl": "".join(
        f'{{"client": "c{n % 31}", "request": {{"verb": "GET", "path": "/s{n % 5}/p{n}"}}, '
        + ('"status": 304}\n' if n == 333 else f'"status": 200, "bytes": {200 + n}}}\n')
        for n in range(600)
    ),
    "test_app.py": """
import app

def test_traffic():
    assert len(app.traffic("access.jsonl")) == 5
""",
}

CHECKOUT = {
    "app.py": """
class Shop:
    def __init__(self):
        self.prices, self.taxes = {}, {}

    def stock(self, sku, cents):
        self.prices[sku] = cents

    def tax(self, country, rate):
        self.taxes[country] = rate

    def total(self, lines, country):
        net = sum(self.prices[line["sku"]] * line["count"] for line in lines)
        return round(net * (1 + self.taxes[country]))
""",
    "test_app.py": """
import pytest, app

@pytest.fixture
def lines():
    skus = [f"sku-{n}" for n in range(30)]
    skus[17] = "SKU-17"
    return [{"sku": sku, "count": 1 + n % 3, "gift": n % 2 == 0} for n, sku in enumerate(skus)]

@pytest.fixture
def prices():
    return {f"sku-{n}": 100 + n for n in range(30)}

def test_total(lines, prices):
    shop = app.Shop()
    for sku, cents in prices.items():
        shop.stock(sku, cents)
    shop.tax("de", 0.19)
    shop.tax("no", 0.25)
    assert shop.total(lines, "no") > 0
""",
}

APPLICATIONS = {
    "payroll": (PAYROLL, ('+ person["overtime"]', '+ (person["overtime"] or 0)')),
    "price-list": (PRICE_LIST, ('row["price"])', 'row["price"].lstrip("$"))')),
    "deployment": (
        DEPLOYMENT,
        ('int(settings["WORKERS"])', 'int(settings["WORKERS"].replace("auto", "4"))'),
    ),
    "access-log": (ACCESS_LOG, ('hit["bytes"]', 'hit.get("bytes", 0)')),
    "checkout": (CHECKOUT, ('[line["sku"]]', '[line["sku"].lower()]')),
}
