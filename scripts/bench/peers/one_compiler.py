"""Numba's own first start: compile each kernel that a classifier needs at its first call."""

from iobt_edge.kernels.variants import Part
from iobt_edge.warming import exercise

exercise({Part.CLASSIFICATION})
print("compiled", flush=True)
