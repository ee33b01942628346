"""The running daemon, as the page and the API see it."""
