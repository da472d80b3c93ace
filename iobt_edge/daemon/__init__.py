"""The daemon, which runs the engine on a live MQTT broker. Start reading at app.py."""
