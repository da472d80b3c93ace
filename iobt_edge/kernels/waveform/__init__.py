"""Features of a window of samples."""
