"""Simulated plants with ground truth."""
