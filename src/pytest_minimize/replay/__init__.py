"""Saved reproductions: their file format, and running one as an ordinary test."""
