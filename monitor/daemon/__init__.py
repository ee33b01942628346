"""Clocks, queues, workers, start and stop."""
