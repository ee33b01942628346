"""Loads many meters' readings into arrays, and gathers what the ranking needs of them."""
