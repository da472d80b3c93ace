"""Judging the engine on recordings."""
