"""Records the site's history, reads it, and labels the frames in it."""
