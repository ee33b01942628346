"""Reads what the work list needs from the engine and its database."""
