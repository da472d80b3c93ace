"""When the state is written, and when snapshots are taken."""
