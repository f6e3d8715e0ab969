"""Keeping reruns from harming files and services. Child processes load it, so it needs no pytest.

PYTEST_DONT_REWRITE
"""
