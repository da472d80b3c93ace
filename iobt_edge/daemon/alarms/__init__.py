"""Alarms, which are raised when a task's prediction has met a condition for long enough."""
