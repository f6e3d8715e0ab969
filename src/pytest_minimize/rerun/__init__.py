"""Running one candidate, and telling whether it failed in the same way."""
