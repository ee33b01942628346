"""The HTTP server: the routes of the page, the API and the health checks."""
