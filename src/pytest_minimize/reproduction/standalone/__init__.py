"""A reproduction as one file that needs no conftest, no test file and no plugin of ours."""
