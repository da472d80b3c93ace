"""Turns incoming MQTT messages into calls on the engine."""
