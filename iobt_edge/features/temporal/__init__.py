"""Features from time: from each channel's own past, and from the clock."""
