"""The life of an alert: how findings become pages, and what holds them back."""
