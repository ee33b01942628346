"""Gathers substations' meter readings for the ranking, from files or from the stored history."""
