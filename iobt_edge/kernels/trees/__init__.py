"""Randomised decision trees."""
