"""The peer detector's kernels."""
