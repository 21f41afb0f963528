"""A trace as HTML, in which its text stays text."""
