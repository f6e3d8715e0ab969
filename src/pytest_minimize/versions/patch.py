"""Writing a patch, and asking git which commits made the lines in it."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from .copy import Files
from .git import Git

_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--no-prefix")


def patches(today: Mapping[str, Path | None], wanted: Files) -> Iterator[tuple[int, bytes]]:
    """Yields the patch from today's files to the wanted ones, with ever fewer lines of context.

    Raises NoReference if git is missing.
    """
    with tempfile.TemporaryDirectory(prefix="minimize-") as folder:
        for name, content in wanted.items():
            before, after = Path(folder, "a", name), Path(folder, "b", name)
            for path in (before, after):
                path.parent.mkdir(parents=True, exist_ok=True)
            if model := today[name]:
                shutil.copy(model, before, follow_symlinks=False)
            if isinstance(content, bytes):
                after.write_bytes(content)
                shutil.copymode(before, after)
            elif content:
                shutil.copy(content, after, follow_symlinks=False)
        # The user's settings could convert line ends.
        unset = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        unset |= {"GIT_DIR": os.devnull, "GIT_WORK_TREE": folder}
        git = Git(Path(folder), {**os.environ, **unset}, lambda: None)
        git("--version")
        for context in (3, 2, 1, 0):
            options = ("--no-index", "--binary", *_PLAIN, f"-U{context}", "--output=patch")
            git.or_nothing("diff", *options, "a", "b")
            # After a hunk's line numbers, git quotes one more line of the file.
            content = Path(folder, "patch").read_bytes()
            yield context, re.sub(rb"(?m)^(@@ [^@]+ @@).*", rb"\1", content)


def commits_adding(git: Git, since: str, file: str, lines: range) -> Iterator[str]:
    """Yields the commits that added today's lines, counted from 1. Uncommitted ones have none."""
    span = f"-L{lines[0]},{lines[-1]}"
    options = ("--no-textconv", "--line-porcelain", "-w", "--root", span)
    blame = git.or_nothing("blame", *options, f"^{since}", "--", file)
    headers = re.split(r"\n\t.*\n?", blame)
    commits = (each.partition(" ")[0] for each in headers if "\nboundary\n" not in each)
    return (each for each in commits if each.strip("0"))


def commit_removing(git: Git, since: str, file: str, text: str) -> str:
    """Returns the latest commit that removed the text, or with no text that changed the file."""
    wanted = [f"-S{text}"] if text else []
    options = ("--no-textconv", "--no-show-signature", "-n1", "--format=%H")
    return git.or_nothing("log", *options, *wanted, f"{since}..HEAD", "--", file)


def line_in(git: Git, commit: str, file: str, line: int) -> int:
    """Returns where one of today's lines stands there. Without that commit, it stays as it is."""
    diff = git.or_nothing("diff", *_PLAIN, "-U0", "--inter-hunk-context=0", commit, "--", file)
    shift = 0
    for numbers in re.findall(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", diff):
        old, removed, new, added = (int(each or 1) for each in numbers)
        if new <= line < new + added:
            return max(old + min(line - new, max(removed - 1, 0)), 1)
        shift += (removed - added) * (new + max(added, 1) <= line)
    return line + shift


def described(git: Git, commit: str) -> tuple[str, str]:
    """Returns the commit's short id and its subject."""
    text = git("log", "--no-show-signature", "-n1", "--encoding=UTF-8", "--format=%h %s", commit)
    short, _, subject = text.partition(" ")
    return short, subject
