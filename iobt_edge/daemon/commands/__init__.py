"""Operators' commands. Importing this package registers every handler with the runner."""

from iobt_edge.daemon.commands import handlers, labels, reload  # noqa: F401
