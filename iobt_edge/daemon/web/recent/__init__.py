"""The recent past that the page shows."""
