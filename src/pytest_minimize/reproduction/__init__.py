"""A reproduction in the forms that people keep: a replay file, a listing, a standalone file."""
