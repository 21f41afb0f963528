"""Logs that are JSON files."""
