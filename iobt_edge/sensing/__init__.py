"""From readings to frames."""
