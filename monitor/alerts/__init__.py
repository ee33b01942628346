"""The rules that raise alerts, and an alert's life from firing to resolving."""
