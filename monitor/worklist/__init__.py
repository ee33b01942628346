"""Where to send a technician: the work list, from alerts, actions and recent history."""
