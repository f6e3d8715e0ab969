"""What a test does to installed libraries, as a script without the project. Free of pytest."""
