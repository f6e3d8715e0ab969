"""What a later run needs in order to go on from a saved reproduction. It can always be lost."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from ..storage import write_atomically
from .file import Unreadable

_FORMAT = 1


@dataclass(frozen=True)
class Memo:
    original: str  # a digest of the inputs and steps that were reduced
    settings: str  # a digest of all else that bears on the result
    code: dict[str, str]  # a digest of each file that was imported
    saved: dict[str, str]  # ... and of each that was saved
    result: str


def memo_path(replay: Path) -> Path:
    return replay.with_suffix(".memo")


def write_memo(memo: Memo, replay: Path) -> None:
    content = json.dumps({"format": _FORMAT, **vars(memo)})
    write_atomically(memo_path(replay), f"{_checksum(content)}\n{content}\n".encode())


def read_memo(replay: Path) -> Memo | None:
    """None if there is none, or if another release wrote it."""
    try:
        checksum, content = memo_path(replay).read_text("ascii").splitlines()
        if checksum != _checksum(content):
            raise ValueError
        fields = json.loads(content)
        return Memo(**fields) if fields.pop("format") == _FORMAT else None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        raise Unreadable("its notes are damaged") from None


def _checksum(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()
