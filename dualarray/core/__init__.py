"""Immutable values, pending expressions, views, devices, settings and errors."""
