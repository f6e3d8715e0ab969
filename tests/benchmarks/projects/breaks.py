"""Seeded one-line breaks that a project's own suite notices."""

import ast
import json
import random
from dataclasses import asdict, dataclass

MOST_FAILURES = 40  # more only repeat the same causes, and make the benchmark take hours
SWAPS = {
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
}


@dataclass(frozen=True)
class Break:
    file: str
    line: int
    kind: str
    code: str

    def applied_to(self, source):
        lines = source.splitlines(keepends=True)
        lines[self.line - 1] = self.code.encode()
        return b"".join(lines)

    def __str__(self):
        return f"{self.file}:{self.line} ({self.kind}): {self.code.strip()}"


def wrong_versions(node):
    """Pairs of a kind of mistake, and the code that takes the node's place."""
    match node:
        case ast.Compare(left, [op], rights) if type(op) in SWAPS:
            yield "comparison", ast.Compare(left, [SWAPS[type(op)]()], rights)
        case ast.BoolOp(op, values):
            yield "logic", ast.BoolOp(SWAPS[type(op)](), values)
        case ast.UnaryOp(ast.Not(), operand):
            yield "logic", operand
        case ast.BinOp(left, op, right) if type(op) in SWAPS:
            yield "constant or sign", ast.BinOp(left, SWAPS[type(op)](), right)
        case ast.Constant(bool(flag)):
            yield "constant or sign", ast.Constant(not flag)
        case ast.Constant(int(number)):
            yield "constant or sign", ast.Constant(number + 1)
        case ast.Expr(ast.Call()) | ast.AugAssign() | ast.Raise() | ast.Delete():
            yield "lost statement", ast.Pass()
        case ast.Call(function, [first, second], keywords):
            yield "arguments", ast.Call(function, [second, first], keywords)
        case ast.Call(function, arguments, [*keywords, _]):
            yield "arguments", ast.Call(function, arguments, keywords)


def possible_breaks(root, pattern):
    for path in sorted(root.glob(pattern)):
        lines = path.read_bytes().splitlines(keepends=True)
        for node in ast.walk(ast.parse(b"".join(lines))):
            for kind, wrong in wrong_versions(node):
                if node.lineno == node.end_lineno:
                    line = lines[node.lineno - 1]
                    before, after = line[: node.col_offset], line[node.end_col_offset :]
                    code = before.decode() + ast.unparse(wrong) + after.decode()
                    yield Break(path.relative_to(root).as_posix(), node.lineno, kind, code)


def five_breaks(checkout, seed):
    """One of each kind. Finding them takes many runs of the suite, so they are saved."""
    saved = checkout.home / f"breaks-{seed}.json"
    if not saved.exists():
        changes = list(possible_breaks(checkout.root, checkout.project.source))
        random.Random(seed).shuffle(changes)
        found = [
            next(c for c in changes if c.kind == kind and _is_noticed(checkout, c))
            for kind in sorted({change.kind for change in changes})
        ]
        saved.write_text(json.dumps(list(map(asdict, found)), indent=1))
    return [Break(**fields) for fields in json.loads(saved.read_text())]


def _is_noticed(checkout, change):
    with checkout.broken(change):
        run = checkout.suite(f"--maxfail={MOST_FAILURES + 1}", "--tb=no", seconds=60)
    checkout.clean()
    # pytest also exits with 1 if it crashes before the first test.
    return run.code == 1 and bool(run.outcomes) and "stopping after" not in run.output
