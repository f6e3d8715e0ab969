"""Text shrinks along its structure, and what parsed stays parseable."""

import ast
import configparser
import contextlib
import csv
import io
import json
import tomllib
import warnings
import xml.etree.ElementTree as ET

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_minimize.values.passes.schedule import shrink
from pytest_minimize.values.text.formats import recognize
from simulation import ValueSearch, smallest

ROWS = [{"id": n, "tags": ["a", "b"], "size": -5 if n == 31 else n} for n in range(50)]


def each(template):
    return "".join(template.format(**row) for row in ROWS)


def read_ini(text):
    parser = configparser.ConfigParser()
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def shrink_parsed(text, parse, fails, most):
    """Every candidate must parse, and there may be only so many."""

    def check(candidate):
        parsed = parse(candidate)
        with contextlib.suppress(Exception):
            return fails(parsed)

    shrink(search := ValueSearch(text, check))
    assert len(search.tried) <= most
    return search.value()


@pytest.mark.parametrize(
    ("text", "parse", "fails", "expected"),
    [
        (
            json.dumps({"page": 1, "rows": ROWS}, indent=2),
            json.loads,
            lambda d: any(row["size"] < 0 for row in d["rows"]),
            '{"rows":[{"size":-5}]}',
        ),
        (
            "".join(json.dumps(row) + "\n" for row in ROWS),
            lambda t: [json.loads(line) for line in t.splitlines() if line.strip()],
            lambda rows: any(row["size"] < 0 for row in rows),
            '{"size":-5}',
        ),
        (
            "<?xml version='1.0'?>\n<all>"
            + each('<g><r id="{id}" size="{size}">x</r></g>')
            + "</all>",
            ET.fromstring,
            lambda root: any(int(r.get("size")) < 0 for r in root.iter("r")),
            '<r size="-5"/>',
        ),
        (
            "title = 'x'\n" + each("[[row]]\nid = {id}\ntags = [\n 1,\n]\nsize = {size}\n"),
            tomllib.loads,
            lambda d: any(row["size"] < 0 for row in d["row"]),
            "[[row]]\nsize=-5",
        ),
        (
            each("[row {id}]\nname: some words\nsize: {size}\n\n"),
            read_ini,
            lambda d: any(int(row["size"]) < 0 for row in d.values()),
            "[r]\nsize:-5",
        ),
        (
            "id;note;size\r\n" + each('{id};"a;\r\nb";{size}\r\n'),
            lambda t: list(csv.DictReader(io.StringIO(t, newline=""), delimiter=";", strict=True)),
            lambda rows: any(int(row["size"]) < 0 for row in rows),
            "size\r-5",
        ),
        (
            each("def f{id}(x):\n    for y in x:\n        if y:\n            log(y, {size})\n"),
            ast.parse,
            lambda tree: any(isinstance(node, ast.USub) for node in ast.walk(tree)),
            "-0",
        ),
    ],
    ids=["json", "json-lines", "xml", "toml", "ini", "csv", "python"],
)
def test_format_stays_parseable_and_shrinks_in_few_reruns(text, parse, fails, expected):
    assert shrink_parsed(text, parse, fails, most=100) == expected


def test_yaml_when_the_tests_have_imported_it():
    yaml = pytest.importorskip("yaml")
    text = "rows:\n" + each("- id: {id}\n  limits:\n    size: {size}\n    tags: [a, b]\n")

    def fails(document):
        return any(row["limits"]["size"] < 0 for row in document["rows"])

    result = shrink_parsed(text, yaml.safe_load, fails, most=150)
    assert yaml.safe_load(result) == {"rows": [{"limits": {"size": -5}}]}


def test_html_with_unclosed_tags():
    page = "<html><body>" + each("<p>row {id}<br><img alt=x width={size}></p>") + "</body></html>"
    assert smallest(page, lambda t: "<p>" in t and "</p>" in t and "width=-5>" in t) == (
        "<p>width=-5></p>"
    )


@pytest.mark.parametrize(
    ("text", "needle"),
    [
        ("import os\n\n\ndef f(x):\n    return x  # noqa: E1\n", "# noqa"),
        ('{"a": [1, 2],\n\t"b": 3}', "\t"),
        ("<a><b>x</b><!-- old --></a>", "old"),
    ],
    ids=["comment", "whitespace", "xml-comment"],
)
def test_failure_in_a_comment_or_whitespace_still_shrinks(text, needle):
    assert len(smallest(text, lambda t: needle in t)) <= len(needle) + len("<a><!----></a>")


def test_python_definitions_are_inlined_and_folded():
    program = "def half(x):\n    return x // 2\nbase = 10\ndebt = 3 - base\nresult = half(debt)\n"

    def rounds_down(text):
        floor, exact = {}, {}
        with warnings.catch_warnings(action="ignore"):
            exec(text, floor)
            exec(text.replace("//", "/"), exact)
        return type(floor["result"]) is int and floor["result"] < int(exact["result"])

    assert len(smallest(program, rounds_down)) == len("result=-1//2")


def test_brackets_go_in_pairs():
    def fails(text):
        return ast.literal_eval(text.replace(" ", ",")) is not None and "[[[" in text

    assert smallest("([1 2] ([[[3] 4] 5] 6) 7)", fails) == "[[[]]]"


def test_length_prefixes_are_corrected():
    def record(body):
        return b"\x01" + len(body).to_bytes(2, "big") + body

    def bodies(data):
        while data:
            end = 3 + int.from_bytes(data[1:3], "big")
            assert data[0] == 1
            assert end <= len(data)
            yield data[3:end]
            data = data[end:]

    message = b"".join(record(b"name\xff" if n == 20 else b"name %d" % n) for n in range(40))
    assert smallest(message, lambda m: b"\xff" in b"".join(bodies(m))) == record(b"\xff")


def test_no_entity_is_expanded():
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 30))
    bomb = f'<!DOCTYPE a [<!ENTITY e0 "boom">{entities}]><a b="&e29;">&e29;<c/></a>'
    assert recognize(bomb).name == "XML"  # expat would give up on expanding it
    assert smallest(bomb, lambda t: "<c/>" in t) == "<c/>"


def test_deeply_nested_text_raises_no_recursion_error():
    for opening, closing in ("[]", "()", ("<a>", "</a>")):
        assert len(smallest(opening * 3000 + "7" + closing * 3000, lambda t: "7" in t)) <= 8


@given(st.text("ab1 \n,;=\"'()[]{}<>/:#é", min_size=1, max_size=40), st.data())
def test_no_single_character_can_go(text, data):
    needed = data.draw(st.lists(st.sampled_from(text), min_size=1, max_size=3))
    accepts = recognize(text).accepts

    def fails(candidate):
        return all(character in candidate for character in needed)

    result = smallest(text, fails)
    shorter = (result[:n] + result[n + 1 :] for n in range(len(result)))
    assert accepts(result)
    assert not any(accepts(candidate) and fails(candidate) for candidate in shorter)
