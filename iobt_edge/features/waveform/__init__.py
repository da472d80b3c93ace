"""Features computed over a window of samples."""
