"""From the report to a day, its causes, its failures and an export; and comparisons."""
