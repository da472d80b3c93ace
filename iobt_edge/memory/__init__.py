"""The labelled frames that a task learns from."""
