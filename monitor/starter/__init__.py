"""Fits a starting config to recorded data: `init --from`."""
