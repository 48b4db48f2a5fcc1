"""Cuts a graph into kernels."""
