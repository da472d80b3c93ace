"""scripts/check-kernels, on this processor's machine code."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check-kernels"


@pytest.mark.slow
def test_hot_kernels_use_vectors_lean_ones_allocate_nothing_and_long_ones_release_the_gil():
    done = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    # It can tell: some kernels are scalar, and some return new arrays.
    rows = [line.split(" | ") for line in done.stdout.splitlines()[2:]]
    assert {vectors == "0" for _, vectors, _, _ in rows} == {True, False}
    assert {allocations == "0" for _, _, allocations, _ in rows} == {True, False}
