"""Trials of the chart and the image against the real programs."""
