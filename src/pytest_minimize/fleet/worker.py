"""On an xdist worker: where it saves, and what it hands to the controller."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..options import Settings

if TYPE_CHECKING:
    from ..report.result import Result

LAYOUT, RESULTS, FILES = "minimize_layout", "minimize_results", "minimize_files"


def mirrored(config: pytest.Config, settings: Settings) -> tuple[Path, Settings]:
    """The folder from which commands are to run, and the settings for saving.

    A worker with a checkout of its own uses the controller's places in it, so that every path in
    its results holds for the controller too.
    """
    if layout := getattr(config, "workerinput", {}).get(LAYOUT):
        folder = Path(os.path.normpath(config.rootpath / layout[0]))
        if folder.is_dir():
            directory = Path(os.path.normpath(folder / layout[1]))
            return folder, dataclasses.replace(settings, directory=directory)
    return config.invocation_params.dir, settings


def hand_over(config: Any, settings: Settings, results: list[Result]) -> None:
    from ..report.transport import to_text
    from ..reproduction.store import contents

    config.workeroutput[RESULTS] = to_text(results)
    if LAYOUT in config.workerinput:
        directory = mirrored(config, settings)[1].directory
        config.workeroutput[FILES] = contents(directory / r.replay for r in results if r.replay)
