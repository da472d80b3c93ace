"""From labels, in all their forms, to labelled frames."""
