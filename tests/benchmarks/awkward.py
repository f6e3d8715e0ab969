"""Twenty awkward inputs, each with the smallest failing value that is known.

    python tests/benchmarks/awkward.py [--aside] [-v]

The passes were written against one half. `--aside` measures the other, so tune nothing on that.
A check returns True for the bug. It may raise for an input that makes no sense.
"""

import ast
import csv
import io
import json
import random
import re
import statistics
import struct
import sys
import warnings
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from pytest_minimize.values.passes.schedule import shrink
from simulation import ValueSearch

DICE = random.Random(22)
TUNED, ASIDE = {}, {}


def case(half, value, smallest):
    def register(check):
        assert check(value), check.__name__
        assert check(smallest), check.__name__
        half[check.__name__] = value, smallest, check

    return register


def need(condition):
    if not condition:
        raise ValueError


def nested(opening, closing, leaf, depth, count, guilty=()):
    """A flat list of `count` groups. The guilty elements lie at the bottom of the middle one."""

    def group(level, is_guilty):
        inside = []
        for position in range(3):
            if is_guilty and position == 1:
                inside += group(level - 1, True) if level else guilty
            else:
                inside += group(level - 1, False) if level and DICE.random() < 0.5 else [leaf()]
        name = DICE.choice("abcdefgh") * 3
        return [opening(name), *inside, closing(name)]

    return [each for n in range(count) for each in group(depth, n == count // 2)]


def around(guilty, make, count):
    """The guilty elements in their order, scattered among made ones."""
    elements = [make(n) for n in range(count)]
    for number, each in reversed(list(enumerate(guilty, 1))):
        elements.insert(count * number // (len(guilty) + 1), each)
    return elements


@case(
    TUNED,
    nested(
        lambda _: ("begin",),
        lambda _: (DICE.choice(["commit", "rollback"]),),
        lambda: ("insert", DICE.randrange(999)),
        3,
        20,
        [("delete", 5)],
    ),
    [("begin",), ("begin",), ("delete",), ("commit",), ("commit",)],
)
def nested_transactions(operations):
    depth, found = 0, False
    for verb, *_ in operations:
        need(depth or verb == "begin")
        depth += {"begin": 1, "commit": -1, "rollback": -1, "insert": 0, "delete": 0}[verb]
        found |= verb == "delete" and depth > 1
    return found and not depth


@case(
    TUNED,
    "\n".join(
        nested("if {}".format, lambda _: "endif", lambda: f"say {DICE.random()}", 3, 12, ["goto 9"])
    ),
    "if\nif\ngoto\nendif\nendif",
)
def script_with_blocks(text):
    depth, found = 0, False
    for verb, *_ in map(str.split, text.splitlines()):
        depth += {"if": 1, "endif": -1, "say": 0, "goto": 0}[verb]
        need(depth >= 0)
        found |= verb == "goto" and depth > 1
    return found and not depth


@case(
    TUNED,
    around(
        [
            *(("create", "draft"), ("rename", "draft", "review"), ("rename", "review", "final")),
            *(("lock", "final"), ("rename", "final", "archive"), ("remove", "archive")),
        ],
        lambda n: ("create", f"note{n}"),
        200,
    ),
    [("create", ""), ("lock", ""), ("remove", "")],
)
def chain_of_renames(operations):
    locked = {}
    for verb, name, *other in operations:
        need((name in locked) != (verb == "create"))
        if verb == "remove" and locked.pop(name):
            return True
        if verb == "rename":
            locked[other[0]] = locked.pop(name)
        elif verb != "remove":
            locked[name] = {"create": False, "lock": True}[verb]
    return False


@case(
    TUNED,
    around(
        [
            *(("mkdir", path) for path in ("srv", "srv/app", "srv/app/log", "srv/app/log/old")),
            *(("touch", "srv/app/log/old/x.gz"), ("rmdir", "srv/app/log/old")),
        ],
        lambda n: (DICE.choice(["mkdir", "touch"]), f"top{n}"),
        150,
    ),
    [("mkdir", "a"), ("touch", "a/"), ("rmdir", "a")],
)
def nested_paths(operations):
    folders, files = {""}, set()
    for verb, path in operations:
        need(path and path.rpartition("/")[0] in folders)
        if verb == "rmdir":
            return path in folders and any(f.rpartition("/")[0] == path for f in files)
        {"mkdir": folders, "touch": files}[verb].add(path)
    return False


@case(
    TUNED,
    [
        {"id": n, "parent": n - 1 if n % 40 else None, "price": 5 - 9 * (n == 97)}
        for n in range(200)
    ],
    [{"id": 0, "parent": None}, {"id": 1, "parent": 0, "price": -1}],
)
def chain_of_parents(rows):
    seen = set()
    for row in rows:
        need(row["id"] not in seen and row["parent"] in {None, *seen})
        seen.add(row["id"])
        if row["parent"] is not None and row["price"] < 0:
            return True
    return False


@case(
    TUNED,
    "sku,unit,amount,note\n"
    + "\n".join(around(["K1,kg,4,", "K1,lb,9,ok"], lambda n: f"P{n},kg,{n},fine", 800)),
    "sku,unit\n,a\n,",
)
def table_with_two_units(text):
    units = {}
    rows = csv.DictReader(io.StringIO(text))
    return any(units.setdefault(row["sku"], row["unit"]) != row["unit"] for row in rows)


@case(
    TUNED,
    json.dumps(
        {
            "paths": {f"/v{n}": {"$ref": f"s{n}", "tag": "x"} for n in range(60)},
            "schemas": {f"s{n}": {"next": f"s{n + 1 if n < 63 else 61}"} for n in range(64)},
        }
    ),
    '{"schemas":{"":{"next":""}}}',
)
def schemas_in_a_cycle(text):
    schemas = json.loads(text)["schemas"]
    name = next(iter(schemas))
    for _ in range(99):
        name = schemas[name]["next"]
    return True


@case(
    TUNED,
    "".join(
        around(
            ["class Cart:\n    def add(self, item, seen=[]):\n        seen.append(item)\n"],
            lambda n: f"def f{n}(a, b={n}):\n    return [a + b for _ in range({n})]\n",
            60,
        )
    ),
    "def a(a=[]):0",
)
def mutable_default(source):
    functions = (node for node in ast.walk(ast.parse(source)) if hasattr(node, "returns"))
    return any(isinstance(each, ast.List) for node in functions for each in node.args.defaults)


@case(
    TUNED,
    around([(410, 470), (430, 440)], lambda n: (1000 + 20 * n, 1010 + 20 * n), 400),
    [(0, 3), (1, 2)],
)
def interval_inside_another(spans):
    need(all(start < end for start, end in spans))
    return any(a < c and d < b for a, b in spans for c, d in spans)


@case(
    TUNED,
    "&".join(around(["q=caf%C3%A9+100%2", "page=2"], lambda n: f"f{n}=v%20{n}", 120)),
    "=%",
)
def broken_escape(query):
    values = (pair.split("=")[1] for pair in query.split("&"))
    return any(re.search("%(?![0-9A-F]{2})", value) for value in values)


@dataclass
class Start:
    tag: str


@dataclass
class End:
    tag: str


@dataclass
class Text:
    content: str


@case(
    ASIDE,
    nested(Start, End, lambda: Text(f"word {DICE.randrange(99)}"), 3, 16, [Text("a & b")]),
    [Start(""), Text("&"), End("")],
)
def parser_events(events):
    stack, found = [], False
    for event in events:
        if isinstance(event, Start):
            stack.append(event.tag)
        elif isinstance(event, End):
            need(stack.pop() == event.tag)
        else:
            need(stack)
            found |= "&" in event.content
    return found and not stack


@case(
    ASIDE,
    nested(
        lambda name: {"op": "save", "layer": name},
        lambda _: {"op": "restore"},
        lambda: {"op": DICE.choice(["line", "fill"]), "width": DICE.randrange(1, 9)},
        4,
        8,
        [{"op": "scale", "by": 0}, {"op": "line", "width": 3}],
    ),
    [{"op": "scale", "by": 0}, {"op": "line"}],
)
def drawing_commands(commands):
    scales, found = [1], False
    for command in commands:
        if command["op"] == "save":
            scales.append(scales[-1])
        elif command["op"] == "restore":
            scales.pop()
        elif command["op"] == "scale":
            scales[-1] *= command["by"]
        found |= scales[-1] == 0 and command["op"] == "line"
    return found and len(scales) == 1


@case(
    ASIDE,
    [("acquire", "r0", 2)]
    + [
        step
        for n in range(1, 90)
        for step in (("acquire", f"r{n}", 2), ("release", f"r{n - 1}", 2))
    ]
    + [("acquire", "r89", 2), ("release", "r89", 2), ("release", "r89", 2)],
    [("acquire", ""), ("acquire", ""), ("release", ""), ("release", "")],
)
def overlapping_locks(operations):
    held, found = [], False
    for verb, name, *_ in operations:
        found |= verb == "acquire" and name in held
        {"acquire": held.append, "release": held.remove}[verb](name)
    return found and not held


@case(
    ASIDE,
    "\n".join(
        around(
            ["new base", "copy base stage", "copy stage prod", "copy prod live", "drop live twice"],
            lambda n: f"new t{n}",
            120,
        )
    ),
    "new a\ndrop a twice",
)
def commands_that_copy(text):
    known = set()
    for verb, name, *rest in map(str.split, text.splitlines()):
        need((name in known) != (verb == "new"))
        if verb == "drop":
            return rest == ["twice"]
        known.add({"new": [name], "copy": rest}[verb][0])
    return False


@case(
    ASIDE,
    around(
        [
            {"do": "branch", "name": "fix", "of": "main"},
            {"do": "branch", "name": "fix2", "of": "fix"},
            {"do": "branch", "name": "fix3", "of": "fix2"},
            {"do": "merge", "name": "fix3", "of": "fix3"},
        ],
        lambda n: {"do": "branch", "name": f"topic{n}", "of": "main"},
        150,
    ),
    [{"do": "merge", "name": "main", "of": "main"}],
)
def branches_of_branches(operations):
    known = {"main"}
    for each in operations:
        need(each["of"] in known and (each["name"] in known) == (each["do"] == "merge"))
        if each["do"] == "merge" and each["name"] == each["of"]:
            return True
        known.add(each["name"])
    return False


@case(
    ASIDE,
    "<feed>{}</feed>".format(
        "".join(
            around(
                ['<entry id="7"><title>A</title><link href="x"><link href="y"/></link></entry>'],
                lambda n: f'<entry id="{n}"><title>Post {n}</title><link href="/{n}"/></entry>',
                150,
            )
        )
    ),
    "<link><link/></link>",
)
def element_inside_its_kind(text):
    return any(each.find("link") is not None for each in ET.fromstring(text).iter("link"))


@case(
    ASIDE,
    b"".join(
        around(
            [struct.pack(">BH", 9, 4) + b"ab\xffd"],
            lambda n: struct.pack(">BH", n % 7, n % 11) + bytes(range(65, 65 + n % 11)),
            200,
        )
    ),
    b"\x09\x00\x01\xff",
)
def tagged_records(data):
    found = False
    while data:
        tag, length = struct.unpack_from(">BH", data)
        need(len(data) >= 3 + length)
        found |= tag == 9 and b"\xff" in data[3 : 3 + length]
        data = data[3 + length :]
    return found


@case(
    ASIDE,
    {
        f"job{n}": {"needs": [f"job{m}" for m in range(max(n - 2, 0), n)], "retry": 3 - (n == 31)}
        for n in range(50)
    },
    {"": {"needs": [], "retry": 2}},
)
def jobs_that_need_others(jobs):
    need(all(name in jobs for job in jobs.values() for name in job["needs"]))
    return any(job["retry"] == 2 for job in jobs.values())


@case(
    ASIDE,
    [DICE.randrange(1, 900) for _ in range(500)] + [977, 23_023],
    [0, 24_000],
)
def pair_with_a_sum(numbers):
    return any(24_000 - n in numbers[position + 1 :] for position, n in enumerate(numbers))


@case(
    ASIDE,
    "".join(
        around(
            ["[^note]: see [the *other* page](b.md)\n\n", "Text with a mark[^note] in it.\n\n"],
            lambda n: f"## Part {n}\n\nSome **words** and a [link](p{n}.md).\n\n",
            80,
        )
    ),
    "[^a]:[^a]",
)
def footnote_before_its_mark(text):
    return bool(re.search(r"(\[\^\w+\]):.*\1(?!:)", text, re.DOTALL))


def measure(cases):
    print("| Input | Size | Ours | Smallest known | Candidates |\n" + "|---" * 5 + "|")
    ratios, counts = [], []
    for name, (value, smallest, check) in cases.items():

        def fails(candidate, check=check):
            try:
                return bool(check(candidate))
            except Exception:
                return False

        shrink(search := ValueSearch(value, fails))
        before, ours, least = (len(repr(each)) for each in (value, search.value(), smallest))
        ratios.append(ours / min(ours, least))
        counts.append(len(search.tried))
        print(f"| {name} | {before:,} | {ours:,} | {least} | {counts[-1]:,} |", flush=True)
        if "-v" in sys.argv:
            print(f"    {search.value()!r:.300}")
    mean, median = statistics.geometric_mean(ratios), statistics.median(counts)
    print(f"\n{mean:.2f} times the smallest (geometric mean), in a median of {median} candidates")


if __name__ == "__main__":
    warnings.simplefilter("ignore", SyntaxWarning)  # about shrunken source
    measure(ASIDE if "--aside" in sys.argv else TUNED)
