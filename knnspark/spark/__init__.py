"""Runs the search on Spark: reading features, the two plans and moving Arrow data."""
