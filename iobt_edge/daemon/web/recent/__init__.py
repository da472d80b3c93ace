"""What the page shows that neither the engine nor history keeps."""
