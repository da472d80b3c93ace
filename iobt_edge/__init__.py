"""Live predictions from MQTT sensors that stay right when sensors fail."""
