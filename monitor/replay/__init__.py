"""Recorded data through the engine of the daemon."""
