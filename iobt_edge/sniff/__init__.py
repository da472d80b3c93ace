"""Finding out what a broker's devices send."""
