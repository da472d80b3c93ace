"""A connection to an MQTT broker."""
