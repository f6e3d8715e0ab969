"""Shrink a failing pytest test to its smallest reproduction. Every module here is private."""
