"""Puts steps, models and rules in order. It touches no socket, disk or clock."""
