"""One failure, from the unchanged test to its finding."""
