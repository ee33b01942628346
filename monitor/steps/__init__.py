"""Turns a station's readings into steps: clocks, counters, held values, lateness and history."""
