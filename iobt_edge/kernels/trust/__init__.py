"""Channel checks, sensor states, and the peer detector's arithmetic."""
