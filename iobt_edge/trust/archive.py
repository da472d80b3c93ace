"""What trust has learned of a site, as named arrays that can outlive the process."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices
from iobt_edge.trust.peer.detector import Peers

Arrays = Mapping[str, NDArray[Any]]
Names = Mapping[str, Sequence[str]]  # what the places on each kind of axis are called


def pack(peers: Peers, gauges: NDArray[Any], names: Names, offset: float) -> Arrays:
    """Copies, with `offset` added to each time."""
    arrays = {key: array.copy() for key, (_, array) in _parts(peers, gauges).items()}
    _move_clock(arrays, offset)
    return arrays | {axis: np.array(own, str) for axis, own in names.items()}


def unpack(saved: Arrays, peers: Peers, gauges: NDArray[Any], names: Names, offset: float) -> None:
    """Take over what is known of the names that still exist, if the layout is still the same."""
    parts = _parts(peers, gauges)
    if not all(key in saved and _alike(saved[key], *part) for key, part in parts.items()):
        return
    arrays = {key: saved[key].copy() for key in parts}
    _move_clock(arrays, offset)
    for key, (axis, array) in parts.items():
        ours, theirs = _matches(names[axis], saved[axis]) if axis else (..., ...)
        array[ours] = arrays[key][theirs]


def _parts(peers: Peers, gauges: NDArray[Any]) -> dict[str, tuple[str | None, NDArray[Any]]]:
    """Each array, as a view, with the kind of its first axis."""
    court, ledger = peers.court, peers.ledger
    return {
        "gauges": ("features", gauges),
        "reference": ("features", court.reference),
        "habits": ("features", court.habits),
        "channel_norms": ("features", court.channel_norms.T),
        "cases": ("sensors", court.cases),
        "sensor_norms": ("sensors", court.sensor_norms.T),
        "labels": ("tasks", court.labels),
        "hours": (None, court.hours),
        "born": (None, ledger.born),
        "ripe": (None, ledger.ripe),
        "site": (None, ledger.site),
    }


def _alike(saved: NDArray[Any], axis: str | None, ours: NDArray[Any]) -> bool:
    fixed = slice(1 if axis else 0, None)
    return bool(saved.dtype == ours.dtype and saved.shape[fixed] == ours.shape[fixed])


def _matches(ours: Sequence[str], theirs: NDArray[np.str_]) -> tuple[Indices, Indices]:
    places = {name: place for place, name in enumerate(theirs.tolist()) if name}
    pairs = [(place, places[name]) for place, name in enumerate(ours) if name in places]
    here, there = np.array(pairs, np.int64).reshape(-1, 2).T
    return here, there


def _move_clock(arrays: Arrays, offset: float) -> None:
    arrays["gauges"]["onset_time"] += offset
    arrays["site"]["began"] += offset
    arrays["hours"][:] = (arrays["hours"] + offset / 3600 % 24) % 24
