"""The SQLite database in `state_dir`."""
