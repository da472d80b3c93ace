"""Converting MQTT payloads and recording files to Python values, and back."""
