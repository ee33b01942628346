"""Moves stations between databases, with all that is stored of them."""
