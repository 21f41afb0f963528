"""`check`: a release gate, on a file with no dates."""
