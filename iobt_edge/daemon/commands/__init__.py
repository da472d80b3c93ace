"""Operators' commands. Importing this package registers every handler with the runner."""

from iobt_edge.daemon.commands import handlers, history, imports, labels, reload, renaming  # noqa: F401
