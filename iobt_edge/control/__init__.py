"""What an operator may ask of a daemon, and how a request proves its right. No Numba."""
