"""Each module's functions take a Run, and yield rows of the table."""
