"""When an alert fires and resolves, and what it says."""
