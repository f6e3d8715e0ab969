"""The applications that were not run until the rules were finished."""

ORDER_SERVICE = {
    "app.py": """
from dataclasses import dataclass

@dataclass
class Response:
    status_code: int
    body: dict

def post(order):
    try:
        weights = [int(line["weight"].removesuffix(" g")) for line in order["lines"]]
        parcel = {"to": order["address"]["city"].upper(), "grams": sum(weights)}
        parcel["items"] = [line["sku"] for line in order["lines"]]
    except Exception:
        return Response(500, {})
    return Response(201, parcel)
""",
    "test_app.py": """
import pytest, app

@pytest.fixture
def order():
    lines = [{"sku": f"s{n}", "note": "", "weight": f"{50 + n} g"} for n in range(45)]
    lines[28]["weight"] = "2 kg"
    return {"address": {"city": "Turku", "street": "Quay 4"}, "express": False, "lines": lines}

def test_post(order):
    response = app.post(order)
    assert response.status_code == 201
""",
}

SENSORS = {
    "app.py": """
from dataclasses import dataclass, field

@dataclass
class Station:
    name: str = ""
    unit: str = ""
    readings: list = field(default_factory=list)

def report(stations):
    means = [sum(s.readings) / len(s.readings) for s in stations]
    symbols = {"celsius": "C", "kelvin": "K"}
    return [f"{s.name[0]}: {mean:.1f} {symbols[s.unit]}" for s, mean in zip(stations, means)]
""",
    "test_app.py": """
import pytest, app

@pytest.fixture
def stations():
    return [
        app.Station(f"station {n}", "celsius", [] if n == 19 else [n + k / 2 for k in range(8)])
        for n in range(50)
    ]

def test_report(stations):
    assert len(app.report(stations)) == 50
""",
}

FEED = {
    "app.py": """
import xml.etree.ElementTree as ET
from datetime import datetime

def headlines(path):
    root = ET.parse(path).getroot()
    items = root.findall("item")
    days = [datetime.strptime(item.findtext("date"), "%Y-%m-%d") for item in items]
    source = root.find("title").text
    return [f"{source} {day:%d.%m.} {i.find('title').text}" for i, day in zip(items, days)]
""",
    "feed.xml": "<channel>\n  <title>Harbour news</title>\n"
    + "".join(
        f"  <item><title>Story {n}</title><author>desk {n % 3}</author>"
        f"<date>2031-03-{1 + n % 28:02}{'T09:30' * (n == 64)}</date></item>\n"
        for n in range(150)
    )
    + "</channel>\n",
    "test_app.py": """
import app

def test_headlines():
    assert len(app.headlines("feed.xml")) == 150
""",
}

MAIL_MERGE = {
    "app.py": """
def letters(template, people):
    names = [person["name"].split()[1] for person in people]
    return [template.format(last=name, **person) for name, person in zip(names, people)]
""",
    "test_app.py": """
import app

TEMPLATE = "Dear {last},\\n\\nyour parcel is waiting in {town} until {day}.\\n\\nThe depot\\n"

def people(count):
    names = [f"First{n} Last{n}" if n != 71 else "Teller" for n in range(count)]
    return [{"name": name, "town": "Bern", "day": "Friday", "phone": "none"} for name in names]

def test_letters():
    everyone = people(200)
    assert len(app.letters(TEMPLATE, everyone)) == 200
""",
}

TIMETABLE = {
    "app.py": """
import json
from datetime import time

def board(path):
    with open(path) as file:
        data = json.load(file)
    times = [time(*map(int, trip["leaves"].split(":"))) for trip in data["trips"]]
    lines = [data["lines"][trip["line"]] for trip in data["trips"]]
    return [f"{data['stop']} {at:%H.%M} {line['to']}" for at, line in zip(times, lines)]
""",
    "stop.json": '{"stop": "Market", "lines": {'
    + ", ".join(f'"L{n}": {{"to": "End {n}", "night": false}}' for n in range(14))
    + '}, "trips": ['
    + ", ".join(
        f'{{"line": "L{n % 14}", "low_floor": true, '
        f'"leaves": "{24 if n == 97 else 5 + n % 18}:{n % 60:02}"}}'
        for n in range(160)
    )
    + "]}",
    "test_app.py": """
import app

def test_board():
    assert len(app.board("stop.json")) == 160
""",
}

APPLICATIONS = {
    "order-service": (ORDER_SERVICE, ('.removesuffix(" g")', '.replace(" kg", "000 g")[:-2]')),
    "sensors": (SENSORS, ("/ len(s.readings)", "/ (len(s.readings) or 1)")),
    "feed": (FEED, ('findtext("date")', 'findtext("date")[:10]')),
    "mail-merge": (MAIL_MERGE, ("split()[1]", "split()[-1]")),
    "timetable": (TIMETABLE, ('trip["leaves"]', 'trip["leaves"].replace("24:", "0:")')),
}
