"""Measure iobt-edge beside its peers, and print the table of speeds."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, before NumPy loads
