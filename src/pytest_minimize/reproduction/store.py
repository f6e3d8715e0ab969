"""The folder in which reproductions are saved."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from ..observe.secrets import Secrets
from ..options import FOLDER_TAG
from ..paths import write_atomically
from ..runner.protocol import Address
from ..values import disk
from ..values.inputs import edited
from ..values.tree import Node, Place, Tree, places
from .file import Reproduction, dumps


def replay_path(folder: Path, address: Address, root: Path) -> Path:
    where = address.path.relative_to(root) if address.path.is_relative_to(root) else address.path
    digest = hashlib.sha256(ascii((where.as_posix(), address.names)).encode()).hexdigest()
    return folder / f"{re.sub(r'[^A-Za-z0-9_]', '_', address.function[2])[:60]}-{digest[:6]}.json"


def standalone_path(replay: Path) -> Path:
    return replay.with_name(f"repro_{_short_name(replay)}.py")


def regression_path(replay: Path) -> Path:
    return replay.with_name(f"test_{_short_name(replay)}.py")


def patch_path(replay: Path) -> Path:
    return replay.with_name(f"undo_{_short_name(replay)}.patch")


def _short_name(replay: Path) -> str:
    return replay.stem.removeprefix("test_").replace("-", "_")


def save_patch(replay: Path, content: bytes) -> Path:
    return _save(patch_path(replay), content)


def scripts_of(replay: Path) -> list[Path]:
    return sorted(replay.parent.glob(f"for_*_{_short_name(replay)}.py"))


def save_script(replay: Path, package: str, text: str) -> Path:
    name = re.sub(r"\W", "_", package.lower())
    return _save(replay.with_name(f"for_{name}_{_short_name(replay)}.py"), text.encode())


def _save(path: Path, content: bytes) -> Path:
    _prepare(path.parent)
    write_atomically(path, content)
    return path


def saved_files(replay: Path) -> list[Path]:
    """Returns all the files that belong to one reproduction."""
    data = sorted(replay.with_suffix("").rglob("*"))
    paths = (replay, standalone_path(replay), regression_path(replay), *data)
    return [path for path in paths if path.is_file()]


def contents(folder: Path, replays: Iterable[str], others: Iterable[str]) -> dict[str, bytes]:
    """Returns the files for another machine, by quoted name: xdist cannot send every character."""
    files = [file for replay in replays for file in saved_files(folder / replay)]
    return {
        quote(os.fsencode(file.relative_to(folder).as_posix())): file.read_bytes()
        for file in (*files, *(folder / name for name in others))
    }


def receive(files: dict[str, bytes], folder: Path) -> None:
    _prepare(folder)
    for name, content in files.items():
        path = (folder / os.fsdecode(unquote_to_bytes(name))).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise ValueError(f"{name} is outside {folder}")
        write_atomically(path, content)


class Saved:
    """One test's place in the folder. What was there stays until the new file is kept."""

    def __init__(self, folder: Path, address: Address, root: Path) -> None:
        self.moved = False  # the folder could not be written, so a temporary one stands in
        self._root = root
        try:
            _prepare(folder)
        except OSError:
            folder, self.moved = Path(tempfile.mkdtemp(prefix="pytest-minimize-saved-")), True
        self.path = replay_path(folder, address, root)
        self._earlier = self.path.read_bytes() if self.path.is_file() else None

    def write(self, reproduction: Reproduction, secrets: Secrets) -> None:
        write_atomically(self.path, dumps(reproduction, self._root, secrets))

    def export_data(self, inputs: Node, relative: Callable[[Path], str]) -> Node:
        """Save the data files beside the replay file. In the result, each knows where it is."""
        folder = self.path.with_suffix("")
        shutil.rmtree(folder, ignore_errors=True)
        data = [(p, n) for p, n in places(inputs) if n.kind in ("file", "folder")]
        saved: dict[Place, Tree] = {}
        for number, (place, node) in enumerate(data, start=1):
            path = disk.write(node, folder / str(number) if len(data) > 1 else folder)
            saved[place] = node.with_children(node.children, saved=relative(path))
        return edited(inputs, saved) or inputs

    def undo(self) -> None:
        with contextlib.suppress(OSError):
            if self._earlier is not None:
                write_atomically(self.path, self._earlier)
                return
            self.path.unlink(missing_ok=True)
            if self.moved:
                self.path.parent.rmdir()


def _prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # A folder that holds the user's own files must not be hidden from git or from pytest.
    if not any(folder.iterdir()):
        (folder / FOLDER_TAG).write_text("Reproductions saved by pytest-minimize.\n")
        (folder / ".gitignore").write_text("*\n")
    tempfile.TemporaryFile(dir=folder).close()


def memo_path(replay: Path) -> Path:
    """Returns the file with the digest of the inputs and steps that were reduced."""
    return replay.with_suffix(".memo")
