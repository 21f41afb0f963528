"""A day's failed rows: choosing them, a page of them, and a file of them."""
