"""Turns the engine's events into outgoing MQTT messages."""
