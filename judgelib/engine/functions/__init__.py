"""Judging with a Python function of the user's."""
