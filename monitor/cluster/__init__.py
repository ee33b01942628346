"""Nodes that share a PostgreSQL database, and share out its shards."""
