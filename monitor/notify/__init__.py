"""Delivering alerts to receivers."""
