"""The site's history on disk: its frames, predictions and events. See docs/history.md."""
