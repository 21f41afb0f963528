"""A trace laid out for a person, with what the judge sees of it marked."""
