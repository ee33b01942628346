"""Failures dealt to the real daemon. The tests run each at a small size."""
