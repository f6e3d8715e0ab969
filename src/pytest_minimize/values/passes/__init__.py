"""The edits that make a tree smaller. Each pass is a function named for its edit."""
