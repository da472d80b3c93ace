"""The HTTP server: /healthz, /metrics and the live page.

recent/ notes from the bus the little that history does not keep. The rest runs only while a page
is open: views/ builds each panel's JSON, read_cache.py shares those that come from disk, stream.py
sends those that changed, and static/ draws them.
"""
