"""The engine on a live broker."""
