"""Losses that call published packages, with default settings. ``make packages`` runs them."""
