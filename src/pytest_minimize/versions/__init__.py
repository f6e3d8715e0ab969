"""Other versions of the code: git's history, other environments, and a private copy."""
