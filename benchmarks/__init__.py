"""Measurements of detection quality and speed. Not installed with the package."""
