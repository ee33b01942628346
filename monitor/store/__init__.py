"""A shard's tables: in SQLite in `state_dir`, or in a cluster's PostgreSQL."""
