"""From the engine's events to outgoing messages."""
