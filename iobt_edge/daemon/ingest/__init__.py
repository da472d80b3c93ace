"""From incoming messages to calls on the engine."""
