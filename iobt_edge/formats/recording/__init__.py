"""Recordings: tables of readings, with times and labels."""
