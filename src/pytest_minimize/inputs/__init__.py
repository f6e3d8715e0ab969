"""What can vary in a test, and how a candidate is applied to it."""
