"""Planning a site from a recording: selectors side by side, and what each sensor is worth."""
