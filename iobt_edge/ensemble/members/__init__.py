"""The small models that vote."""
