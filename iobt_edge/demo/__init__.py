"""A simulated site, to watch the daemon work."""
