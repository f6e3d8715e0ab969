"""Finding secrets in variables and in ignored files, and saying where each can be read again."""

from __future__ import annotations

import contextlib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from ..paths import is_installed
from ..values.encodings import decode
from ..versions.git import Git, NoReference

SECRET_NAME = re.compile(
    r"secret|token|passw|pass(?:phrase)?$|pwd.|.pwd|key|credential|auth(?!or)|cookie|private|dsn|"
    r"signing|signature|salt|cert|webhook|(?:^|_)(?:pin|pat|pw)(?:_|$)",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = r"://[^/\s]*:(?!\d+/)((?:[^/\s@\"']*/)*[^/\s]+)@"
_STRIPPED = r"(?s)(\S.*\S)"
# A name, what follows it, and a value in quotes or else up to the line's end or a comment.
_SETTING = re.compile(
    r"""\b([\w.-]+)(["']?[ \t]*[:=>][ \t]*)(?:"([^"]*)"|'([^']*)'|([^\s"'<](?:(?! #|</).)*))"""
)
_WORD = r"[\w+/-]+"
_QUOTED = (r'"((?:[^"\\\n]|\\.)*)"', r"'((?:[^'\\\n]|\\.)*)'")
_BARE = (r"[:=][ \t]*([^\s;\"']+)", r"(?m)^[ \t-]*(\S+)[ \t\r]*$")
# Between two settings on one line, as in a connection string or a dict.
_BETWEEN = re.compile(r"""[,;\s](?=\s*["']?[\w.-]+["']?(?:=(?!=)|: ))""")
_OPENING = r"\s*(:|.*[\[({>|][+-]?)\s*"  # the rest of a line whose value follows below
_WORDS_ALONE = re.compile(r"[A-Za-z_ ./:-]*|[\d.]{,9}")
_PARSERS: dict[str, Any] = {".json": json, ".toml": tomllib}
_LARGEST_FILE = 64_000  # bytes; a larger one holds data, and not settings


class SecretSource(NamedTuple):
    """A variable or a file, and the way from its text to one secret."""

    variable: str = ""
    file: str = ""  # relative to pytest's root, or to the home folder after "~/"
    encoding: str = "utf-8"
    keys: tuple[str | int, ...] = ()  # into JSON or TOML
    pattern: str = ""  # its first group
    match: int = 0  # which of that pattern's matches

    def __str__(self) -> str:
        return f"the variable {self.variable}" if self.variable else self.file

    def read(self, root: Path, environment: Mapping[str, str]) -> str | None:
        """Returns the secret, or None if it is not there."""
        with contextlib.suppress(OSError, LookupError, TypeError, ValueError, re.error):
            if self.variable:
                found: Any = environment[self.variable]
            else:
                found = (root / os.path.expanduser(self.file)).read_text(self.encoding)
            if self.keys:
                found = _PARSERS[Path(self.file).suffix].loads(found)
                for key in self.keys:
                    found = found[key]
            found = re.findall(self.pattern, found)[self.match] if self.pattern else found
            return found if isinstance(found, str) else None
        return None

    def code(self, path: str) -> tuple[str, set[str]]:
        """Returns Python that reads it, given the file's path, and the imports that this needs."""
        code, imports = f"os.environ[{json.dumps(self.variable)}]", {"import os"}
        if not self.variable:
            home = ".expanduser()" * path.startswith("~")
            code = f"Path({path!r}){home}.read_text({self.encoding!r})"
            imports = {"from pathlib import Path"}
        if self.keys:
            parser = _PARSERS[Path(self.file).suffix].__name__
            code = f"{parser}.loads({code})" + "".join(f"[{key!r}]" for key in self.keys)
            imports.add(f"import {parser}")
        if self.pattern:
            code = f"re.findall({self.pattern!r}, {code})[{self.match}]"
            imports.add("import re")
        return code, imports


PUBLIC = SecretSource()  # it stands in the project's own code, so it is masked but may be saved
Found: TypeAlias = Iterator[tuple[str, SecretSource | None]]


def in_variables(environment: Mapping[str, str]) -> Found:
    for name, value in environment.items():
        yield from _in_value(value, SecretSource(name), bool(SECRET_NAME.search(name)))


def in_files(files: Iterable[Path], root: Path) -> Found:
    for file in files:
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            is_small = file.is_file() and file.stat().st_size <= _LARGEST_FILE
            if is_small and (decoded := decode(file.read_bytes())):
                encoding = decoded.encoding
                if decoded.has_bom:
                    encoding = "utf-8-sig" if encoding == "utf-8" else encoding[:6]
                source = SecretSource("", _portable(file, root), encoding)
                for value, way in _in_text(file.read_text(encoding, "replace"), file, source):
                    yield value, way if way and way.read(root, {}) == value.strip() else None


def private_files(opened: Collection[Path], root: Path, began: int) -> list[Path]:
    """Returns the files that git does not share, if they were opened or are named for secrets.

    The latter may be read out of our sight. A file that the run wrote holds the tests' own data.
    """
    git = Git(root, os.environ, lambda: None)
    try:
        top = (root / git("rev-parse", "--show-cdup")).resolve()
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        names = Git(top, os.environ, lambda: None).fields("ls-files", *options)
        ignored = {top / name for name in names}
    except NoReference:
        files = filter(os.path.isfile, [*opened, *root.iterdir()])
        top, ignored = root, set(filter(_is_named_for_secrets, files))

    def is_private(file: Path) -> bool:
        is_shared = file.is_relative_to(top) and ignored.isdisjoint([file, *file.parents])
        if is_shared or is_installed(file) or file.parts[1:2] in (("proc",), ("sys",), ("dev",)):
            return False
        with contextlib.suppress(OSError, ValueError):
            return _is_named_for_secrets(file) or file.stat().st_mtime_ns < began
        return False

    return sorted(filter(is_private, {*opened, *filter(_is_named_for_secrets, ignored)}))


def _is_named_for_secrets(file: Path) -> bool:
    return file.name.startswith(".") or file.suffix == ".env" or bool(SECRET_NAME.search(file.name))


def _portable(file: Path, root: Path) -> str:
    if not file.is_relative_to(root) and file.is_relative_to(home := Path.home()):
        if not root.is_relative_to(file.parent) or file.parent == home:
            return f"~/{file.relative_to(home).as_posix()}"
    is_near = file.parts[:2] == root.parts[:2]
    return Path(os.path.relpath(file, root) if is_near else file).as_posix()


def _in_value(value: str, source: SecretSource, is_secret: bool) -> Found:
    if is_secret:
        yield value, source if value == value.strip() else source._replace(pattern=_STRIPPED)
    for number, password in enumerate(re.findall(_PASSWORD_IN_URL, value)):
        yield password, None if number else source._replace(pattern=_PASSWORD_IN_URL)
        yield unquote(password), None
    for stretch in [value] if is_secret else _after_secret_names(value):
        yield from _among(stretch, value, source)


def _after_secret_names(text: str) -> Iterator[str]:
    """Yields what follows each such name in its setting, and the lines that are indented below."""
    depth = None
    for line in filter(str.strip, text.splitlines()):
        indent = len(line) - len(line.lstrip(" \t-"))
        if depth is not None and indent > depth:
            yield line
            continue
        depth = None
        for setting in _BETWEEN.split(line):
            names = (
                each for each in re.finditer(r"[\w.-]+", setting) if SECRET_NAME.search(each[0])
            )
            if name := next(names, None):
                yield (rest := re.sub("^[\"']", "", setting[name.end() :]))
                depth = indent if re.fullmatch(_OPENING, rest) else None


def _among(stretch: str, text: str, source: SecretSource) -> Found:
    """Yields the values in a secret stretch of the text, with the way to each in the whole."""
    is_code = source.file.endswith(".py")
    for pattern in (*_QUOTED, *(() if is_code else _BARE), _WORD):
        for value in _random_words(stretch) if pattern == _WORD else re.findall(pattern, stretch):
            if not _WORDS_ALONE.fullmatch(value):
                matches = re.findall(pattern, text)
                match = matches.index(value) if value in matches else None
                yield (
                    value,
                    None if match is None else source._replace(pattern=pattern, match=match),
                )
                yield re.sub(r"\\(.)", r"\1", value), None


def _in_text(text: str, file: Path, source: SecretSource) -> Found:
    is_for_secrets = _is_named_for_secrets(file)
    try:
        for keys, value in _texts_in(_PARSERS[file.suffix].loads(text), ()):
            is_secret = any(SECRET_NAME.search(str(key)) for key in keys)
            is_secret |= is_for_secrets and bool(_random_words(value))
            yield from _in_value(value, source._replace(keys=keys), is_secret)
        return
    except (KeyError, ValueError, RecursionError):
        pass
    for name, between, *values in (settings := _SETTING.findall(text)):
        for quote, value in zip(('"', "'", ""), map(str.strip, values), strict=True):
            is_telling = SECRET_NAME.search(name) or (is_for_secrets and _random_words(value))
            if value and is_telling and (quote or file.suffix != ".py"):
                group = f"([^{quote}]*)" if quote else r"(.*\S)" if " " in value else r"([^\s<]+)"
                yield value, source._replace(pattern=rf"\b{re.escape(name)}{between}{quote}{group}")
    yield from _in_value(text, source, is_secret=False)
    if SECRET_NAME.search(file.name) and (not settings or text.startswith("-----BEGIN")):
        yield from _in_value(text, source, is_secret=True)
    yield from ((word, None) for word in _random_words(text) if is_for_secrets)


def _random_words(text: str) -> list[str]:
    """Returns the words with a long run of both letters and digits, which no person makes up."""

    def is_random(word: str) -> bool:
        runs = re.findall(r"[A-Za-z0-9]{12,}", word)
        return any(not (run.isalpha() or run.isdigit()) for run in runs)

    return list(filter(is_random, re.findall(_WORD, text)))


def _texts_in(
    data: Any, keys: tuple[str | int, ...]
) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if isinstance(data, str):
        yield keys, data
    elif isinstance(data, dict | list):
        for key, part in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _texts_in(part, (*keys, key))
