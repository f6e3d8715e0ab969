"""The edits between two versions of the code, and the search for those that break a test."""
