"""A failure that needs earlier tests: which ones, and which of their lines."""
