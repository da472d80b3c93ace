"""Which frames the reference holds, and whose readings in them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings, inner_kernel, lean_kernel
from iobt_edge.kernels.rng import below
from iobt_edge.kernels.trust.peer.statistics import DRAFT, IN_FORCE, PENDING, PeerState

FREE = -(2**62)  # when a free slot was added
SITE_STATS = np.dtype(
    [
        ("checks", np.int64),
        ("began", np.float64),  # the time of the first
        ("anomaly_rate", np.float64),  # how often most sensors have lately been off at once
        ("disagreement", np.bool_),  # that rate is high
    ],
    align=True,
)
KEPT_PER_CLASS = 16  # frames that a class does not have to give up


class ReferenceIndex(NamedTuple):
    added_at: Indices  # by slot, the seq of its frame
    usable_from: Indices  # by slot
    classes: Indices  # by task: how many it has in the reference
    site: NDArray[Any]  # one record
    labels: Readings  # by task, the label of the frame in hand
    checked: Mask  # one flag: the frame in hand was checked


@inner_kernel
def hour_of(time: float) -> float:
    """Counted from an arbitrary midnight, since the clock need not be the wall's."""
    return time / 3600 % 24


@inner_kernel
def _is_scarce(labels: Readings, classes: Indices, slot: int) -> bool:
    scarce = False
    for task in range(len(classes)):
        alike = 0
        for label in labels[task]:
            alike += label == labels[task, slot]
        scarce |= classes[task] > 0 and 0 < alike <= KEPT_PER_CLASS
    return scarce


@lean_kernel
def add_frame(
    state: PeerState,
    index: ReferenceIndex,
    row: Readings,
    owners: Indices,
    seq: int,
    time: float,
    delay: int,
) -> None:
    """Put a frame in the reference, with `index.labels` and without the excluded sensors."""
    slot = 0
    while slot < len(index.added_at) and index.added_at[slot] != FREE:
        slot += 1
    for _ in range(8 if slot == len(index.added_at) else 0):
        slot = below(state.rng, len(index.added_at))
        if not _is_scarce(state.labels, index.classes, slot):
            break
    for column, sensor in enumerate(owners):
        sound = column < len(row) and not state.sensors[sensor]["excluded"]
        state.reference[column, slot] = row[column] if sound else np.nan
    for task, label in enumerate(index.labels):
        state.labels[task, slot] = label
        if not np.isnan(label) and state.graph.label_scales[task] == 0:
            index.classes[task] = max(index.classes[task], int(label) + 1)
    state.hours[slot] = hour_of(time)
    index.added_at[slot], index.usable_from[slot] = seq, seq + delay


@inner_kernel
def exclude(state: PeerState, added_at: Indices, sensor: int, since: int) -> None:
    """Take a sensor's readings, from a frame on, out of the reference and out of its baselines."""
    graph = state.graph
    state.sensors[sensor]["excluded"] = True
    for newer in range(PENDING, DRAFT + 1):
        state.sensor_baselines[sensor, newer] = state.sensor_baselines[sensor, IN_FORCE]
    for column in graph.columns[graph.starts[sensor] : graph.starts[sensor + 1]]:
        for newer in range(PENDING, DRAFT + 1):
            state.channel_baselines[column, newer] = state.channel_baselines[column, IN_FORCE]
        for slot in range(len(added_at)):
            if added_at[slot] >= since:
                state.reference[column, slot] = np.nan
