"""Running a scenario in a process, within limits."""
