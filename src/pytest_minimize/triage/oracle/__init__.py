"""From a candidate to a verdict: where it is rerun, for how long, and whether it failed alike."""
