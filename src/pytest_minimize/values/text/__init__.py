"""Passes over text. They edit spans of it, so comments and whitespace go only if they can."""
