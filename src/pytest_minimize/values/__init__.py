"""Values as immutable trees: taking apart, shrinking, rebuilding, printing. Free of pytest."""
