"""Runners that work side by side pass for xdist workers, so each gets its own database and port."""

from __future__ import annotations

import re
import sys
import uuid
from typing import Any

import pytest


def identities(config: pytest.Config, jobs: int) -> list[dict[str, Any]]:
    """A `workerinput` for each runner but the first, which keeps the identity of this process."""
    own = getattr(config, "workerinput", None)
    real = own or {"testrunuid": uuid.uuid4().hex, "mainargv": sys.argv, "workercount": 1}
    number = int(re.sub(r"\D", "", own["workerid"]) or 0) if own else 0
    first = max(real["workercount"], number + 1) + number * (jobs - 1)
    count = real["workercount"] * jobs
    return [real | {"workerid": f"gw{first + n}", "workercount": count} for n in range(jobs - 1)]


def variables_of(identity: dict[str, Any]) -> dict[str, str]:
    return {
        "PYTEST_XDIST_WORKER": identity["workerid"],
        "PYTEST_XDIST_WORKER_COUNT": str(identity["workercount"]),
        "PYTEST_XDIST_TESTRUNUID": identity["testrunuid"],
    }
