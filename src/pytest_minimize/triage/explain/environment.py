"""Which of the environment variables that the test reads it needs in order to fail."""

from __future__ import annotations

import re

from ...inputs.candidate import Candidate
from ...report.result import Explanation, Variable
from ...report.secrets import Secrets, shown_value
from ...report.text import listed
from ...runner.protocol import Request
from ...search.ddmin import fewest
from ...values.inputs import bundle
from ..oracle.experiment import Experiment

_OURS = re.compile(r"PYTEST_\w+|TMPDIR|TEMP|TMP")


def find_needed_variables(
    experiment: Experiment, repeats: int, explanation: Explanation, secrets: Secrets
) -> None:
    def reproduces(unset: list[str]) -> bool:
        experiment.refresh()  # a fixture or a module may hold on to what it has read
        return experiment.probe(Request(Candidate(bundle({}), {}), unset=tuple(unset))).reproduces

    def reproduces_with(kept: list[str]) -> bool:
        return all(reproduces([name for name in read if name not in kept]) for _ in range(repeats))

    try:
        if not reproduces([]):
            return
        read = {n: v for n, v in experiment.last.variables.items() if not _OURS.fullmatch(n)}
        needed = fewest(sorted(read), reproduces_with)
        if needed and not reproduces_with(needed):
            return
    finally:
        experiment.refresh()
    explanation.environment = [Variable(name, shown_value(name, read[name])) for name in needed]
    for name, value in read.items():
        if shown_value(name, value) is None:
            secrets.add(value)
    if others := sorted(read.keys() - needed):
        explanation.not_needed.append(f"tried without the environment's {listed(others, 6)}")
