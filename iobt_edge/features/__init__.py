"""From readings to frames of features."""
