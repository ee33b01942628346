"""Frozen settings, and reading them from YAML."""
