"""`DualArray`: storage, views, indexing, mutation, operators and conversions."""
