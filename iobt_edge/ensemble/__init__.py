"""Members, and their vote."""
