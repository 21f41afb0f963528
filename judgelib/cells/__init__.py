"""The values in a table's cells, as plain Python."""
