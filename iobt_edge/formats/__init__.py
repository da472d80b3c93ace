"""Payloads and recordings: bytes to values, and back."""
