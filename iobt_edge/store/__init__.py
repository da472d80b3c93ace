"""The state that outlives the daemon, in SQLite. docs/state.md explains the design."""
