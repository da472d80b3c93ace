"""Operators' commands: their arguments, wire format and authentication. It needs no Numba."""
