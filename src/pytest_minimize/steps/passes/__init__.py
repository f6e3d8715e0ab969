"""The edits that make test code shorter. Each pass is a function named for its edit."""
