"""A task's ensemble: fitting and scoring its members, combining their votes, and refitting."""
