"""Test code as steps that can be dropped, trimmed and written out again. Free of pytest."""
