"""The sensors that a task's members may draw on, when it cannot have them all."""

import math

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.selection.subsets import LOYALTY, Candidates
from iobt_edge.settings import TaskSettings


def within_budget(
    candidates: Candidates, traffic: Reals, in_use: Indices, limits: TaskSettings
) -> Mask:
    """Which candidates may be used. `traffic` is by sensor, in bytes a second.

    Sensors are taken one by one, by what their best feature adds for the share of the budget
    that they cost.
    """
    if not (limits.budget_sensors or limits.budget_bytes):
        return np.ones(len(candidates.columns), np.bool_)
    places, room = limits.budget_sensors or math.inf, limits.budget_bytes or math.inf
    costs = traffic[candidates.sensors]
    shares = np.maximum(costs / room, 1 / min(places, len(set(candidates.sensors)) or 1))
    favour = candidates.favour * np.where(np.isin(candidates.columns, in_use), LOYALTY, 1) / shares
    allowed, chosen = np.zeros(len(costs), np.bool_), np.empty(0, np.int64)
    while len(chosen) < places and (open_ := ~allowed & (costs <= room)).any():
        overlap = candidates.redundancy[:, chosen].sum(axis=1) / max(len(chosen), 1)
        worth = favour * (candidates.relevance - overlap)
        best = int(np.lexsort((worth, candidates.useful, open_))[-1])
        chosen = np.append(chosen, best)
        allowed |= candidates.sensors == candidates.sensors[best]
        room -= costs[best]
    return allowed
