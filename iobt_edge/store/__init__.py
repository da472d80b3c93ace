"""What outlives the daemon: the journal, sensor states and decisions, in SQLite."""
