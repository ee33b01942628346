"""Rules: each looks at one station or group, and returns what it finds."""
