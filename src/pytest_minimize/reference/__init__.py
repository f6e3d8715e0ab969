"""Where the test passes: another revision of the project, or another Python."""
