"""How many child processes compile, and what comes of those that fail."""

import shutil
import sys

import pytest
from numba.core import config

from iobt_edge.kernels import children
from iobt_edge.kernels.variants import listed_variants


@pytest.mark.parametrize(
    ("cores", "spare_mb", "expected"), [(4, 100, 1), (4, 300, 1), (4, 700, 3), (2, 8000, 2)]
)
def test_there_is_a_child_for_each_core_as_far_as_ram_allows(
    monkeypatch, cores, spare_mb, expected
):
    monkeypatch.setattr(config, "NUMBA_DEFAULT_NUM_THREADS", cores)
    monkeypatch.setattr(children, "spare_bytes", lambda: spare_mb * 2**20)
    assert children.children_that_fit() == expected


@pytest.mark.parametrize("program", [shutil.which("false"), "/no/such/python"])
def test_children_that_die_or_cannot_start_leave_a_reason_for_each_variant(monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    outcomes = dict(children.compile_in_children(listed_variants(), 2))
    assert outcomes.keys() == set(listed_variants())
    assert {type(outcome) for outcome in outcomes.values()} == {str}
