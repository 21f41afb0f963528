"""The labelling page, and the list of labels."""
