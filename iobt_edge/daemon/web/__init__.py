"""The HTTP server: /healthz, /metrics and the live page.

recent/ records the recent past from the bus, at little cost. The rest runs only while a page is
open: views/ builds each panel's JSON, stream.py sends those that changed, and static/ draws them.
"""
