"""Which frames the site's reference holds, and whose readings in them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, inner_kernel, lean_kernel
from iobt_edge.kernels.court import DRAFT, IN_FORCE, NEVER, PENDING, Court
from iobt_edge.kernels.rng import below

SITE = np.dtype(
    [
        ("hearings", np.int64),
        ("began", np.float64),  # the time of the first
        ("surprise", np.float64),  # how often most sensors have lately been off at once
        ("discord", np.bool_),  # that is often
    ],
    align=True,
)
TESTIMONY = np.dtype(  # a task's latest label: for which frame, and after which it came
    [("target", np.float32), ("about", np.int64), ("arrived", np.int64)], align=True
)
KEPT_PER_CLASS = 16  # frames that a class does not have to give up


class Ledger(NamedTuple):
    born: Indices  # by frame of the reference; NEVER if it is free
    ripe: Indices  # when it may be used
    classes: Indices  # by task: how many it has in the reference
    testimony: NDArray[Any]  # by task
    labels: Readings  # scratch, by task
    site: NDArray[Any]  # one record


@inner_kernel
def hour_of(time: float) -> float:
    """From an arbitrary midnight, since the clock need not be the wall's."""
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
def enrol(
    court: Court, ledger: Ledger, row: Readings, owners: Indices, seq: int, time: float, lag: int
) -> None:
    """Put a frame in the reference with `ledger.labels`, and without the shunned sensors."""
    slot = 0
    while slot < len(ledger.born) and ledger.born[slot] != NEVER:
        slot += 1
    for _ in range(8 if slot == len(ledger.born) else 0):
        slot = below(court.dice, len(ledger.born))
        if not _is_scarce(court.labels, ledger.classes, slot):
            break
    for column, sensor in enumerate(owners):
        sound = column < len(row) and not court.cases[sensor]["shunned"]
        court.reference[column, slot] = row[column] if sound else np.nan
    for task, label in enumerate(ledger.labels):
        court.labels[task, slot] = label
        if not np.isnan(label) and court.survey.label_scales[task] == 0:
            ledger.classes[task] = max(ledger.classes[task], int(label) + 1)
    court.hours[slot], ledger.born[slot], ledger.ripe[slot] = hour_of(time), seq, seq + lag


@inner_kernel
def shun(court: Court, born: Indices, sensor: int, since: int) -> None:
    """Take a sensor's readings from a frame on out of the reference and out of its norms."""
    survey = court.survey
    court.cases[sensor]["shunned"] = True
    for newer in range(PENDING, DRAFT + 1):
        court.sensor_norms[newer, sensor] = court.sensor_norms[IN_FORCE, sensor]
    for column in survey.columns[survey.starts[sensor] : survey.starts[sensor + 1]]:
        for newer in range(PENDING, DRAFT + 1):
            court.channel_norms[newer, column] = court.channel_norms[IN_FORCE, column]
        for slot in range(len(born)):
            if born[slot] >= since:
                court.reference[column, slot] = np.nan
