"""The alignment page, and the API that runs the judge on the dev split."""
