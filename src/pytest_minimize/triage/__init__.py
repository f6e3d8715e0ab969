"""From the failures of a run to their results."""
