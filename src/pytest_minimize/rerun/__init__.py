"""Running one candidate, and telling whether it failed in the same way.

A new pytest loads the guard from here before pytest itself, hence: PYTEST_DONT_REWRITE
"""
