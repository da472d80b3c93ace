"""Which sensors to listen to."""
