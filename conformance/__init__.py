"""Checks of dualarray against the Array API standard."""
