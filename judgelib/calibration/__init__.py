"""Which labels count for a day, and what they come to."""
