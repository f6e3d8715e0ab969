"""Keeping a smaller test on the same bug: which edits are sound, and which doubts remain."""
