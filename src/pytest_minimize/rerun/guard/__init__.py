"""Keeping reruns away from files and services that the unchanged test does not touch."""
