"""The site's history on disk: its frames, predictions and events. See docs/history.md."""

HISTORY_FILE, DAMAGED_FILE = "history.db", "history.damaged.db"  # in the state folder
