"""The engine together with its database, as the daemon and the offline commands use it."""
