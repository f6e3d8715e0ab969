"""Minimizing under pytest-xdist, also for a worker that is lost."""
