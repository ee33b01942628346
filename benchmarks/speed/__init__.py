"""How fast the real daemon is, beside what a user might run in its place."""
