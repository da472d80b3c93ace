"""scripts/list-kernels, and the list that it keeps."""

import subprocess
import sys
from pathlib import Path

from iobt_edge.kernels.variants import LIST, all_kernels, as_list, listed_variants

SCRIPT = Path(__file__).parents[2] / "scripts/list-kernels"


def test_the_list_has_every_kernel_that_the_engine_calls():
    done = subprocess.run([sys.executable, SCRIPT, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_listed_type_is_read_back_as_it_was_written():
    assert as_list(listed_variants()) == LIST.read_text()


def test_no_kernel_is_left_off_the_list():
    assert {variant.name for variant in listed_variants()} == all_kernels().keys()
