"""Writes the stored history out."""
