"""Measures the reference: each column's scale, and each sensor's most correlated peers."""

from functools import reduce

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.trust.peer.graph import PeerGraph, choose_compared
from iobt_edge.numeric import standardised_rows

CORRELATED_COLUMNS, CORRELATED_FRAMES = 4, 256  # of each sensor, from which peers are found
MIN_PEERS, MAX_PEERS = 4, 24
MIN_CORRELATION = 0.25  # of a sensor's strongest: weaker peers would only blur its neighbours
WEIGHT_POWER = 0.3  # a peer's weight is its correlation to this power
DAILY = 0.35  # half the amplitude of a daily rhythm, in deviations, at which it counts
ESTABLISHED = 0.9  # of a sensor's frames, that a peer as old as it was there for
# A channel with this autocorrelation, at a lag of one part in this many of the site's life, has
# made few independent moves. Only a very strong correlation with it is more than chance.
SLOW, SLOW_LAG, SURE_CORRELATION = 0.35, 16, 0.9
MAX_SENSORS = 512  # the oldest; the correlations cost the square of this


def sort_columns(owners: Indices, counts: Indices, sensors: int) -> tuple[Indices, Indices]:
    """A `PeerGraph`'s `columns` and `starts`."""
    columns = np.lexsort((-counts, owners))
    return columns, np.searchsorted(owners[columns], np.arange(sensors + 1))


def measure_graph(
    reference: Readings,
    hours: Readings,
    labels: Readings,
    numeric: Mask,
    owners: Indices,
    sensors: int,
) -> PeerGraph:
    """`reference` is by column and frame, oldest first, and `labels` by task and frame."""

    def any_by_sensor(columns: Mask) -> Mask:
        return np.bincount(owners[columns], minlength=sensors) > 0

    present = ~np.isnan(reference)
    counts = np.count_nonzero(present, axis=1)
    columns, starts = sort_columns(owners, counts, sensors)
    standard, scales = standardised_rows(reference)

    compared = np.zeros(len(owners), np.bool_)
    correlated = np.zeros((sensors, CORRELATED_COLUMNS), np.int64)
    choose_compared(columns.copy(), starts, counts, scales, compared, correlated)
    sample = slice(None, None, 1 + reference.shape[1] // (CORRELATED_FRAMES + 1))
    there = present[correlated[:, 0], sample] & any_by_sensor(compared)[:, None]
    peers, correlations = _find_peers(standard[correlated, sample], there)

    angles = hours * np.pi / 12
    rhythms = np.hypot(standard @ np.cos(angles), standard @ np.sin(angles)) / counts.clip(min=1)
    lag = reference.shape[1] // SLOW_LAG + 1
    slow = np.vecdot(standard[:, lag:], standard[:, :-lag]) / (counts - lag).clip(min=1) > SLOW
    for sensor in np.unique(owners[slow]):
        its, theirs = columns[starts[sensor] : starts[sensor + 1]], peers[sensor]
        products = standard[its] @ standard[correlated[theirs[theirs >= 0]].ravel()].T
        slow[its] &= np.abs(products).max(axis=1, initial=0) < SURE_CORRELATION * counts[its]
    label_scales = np.where(numeric, standardised_rows(labels)[1].clip(min=1e-30), 0)
    return PeerGraph(
        scales,
        counts,
        compared,
        slow,
        peers,
        correlations,
        weights=correlations**WEIGHT_POWER,
        is_peer=np.bincount(peers[peers >= 0], minlength=sensors) > 0,
        daily=any_by_sensor(rhythms > DAILY),
        label_scales=label_scales.astype(np.float32),
        columns=columns,
        starts=starts,
    )


def _find_peers(standard: Readings, present: Mask) -> tuple[Indices, Readings]:
    """From z-scores by sensor, column and frame, and presence by sensor and frame.

    A peer must have been there in nearly all of a sensor's frames or, if there are not two such,
    in half. So newcomers, however many, cannot outvote the sensors that came before them.
    """
    sensors, width, frames = standard.shape
    peers, strengths = np.full((sensors, MAX_PEERS), -1), np.zeros((sensors, MAX_PEERS), np.float32)
    counts = present.sum(axis=1)
    known = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_SENSORS, (counts >= 4).sum())])
    if not len(known):
        return peers, strengths
    flat, there = standard[known].reshape(-1, frames), present[known] * np.float32(1)
    products = np.abs(flat @ flat.T).reshape(len(known), width, -1, width)
    together = there @ there.T
    pairs = reduce(np.maximum, products.transpose(3, 0, 1, 2)).mean(axis=1) / together.clip(1)
    shared = together / there.sum(axis=1, keepdims=True)
    np.fill_diagonal(shared, 0)
    established = np.count_nonzero(shared >= ESTABLISHED, axis=1, keepdims=True)
    pairs = np.where(shared >= np.where(established >= 2, ESTABLISHED, 0.5), pairs, -1)

    order = np.argsort(-pairs, axis=1, kind="stable")[:, :MAX_PEERS]
    pairs, ranks = np.take_along_axis(pairs, order, axis=1), np.arange(order.shape[1])
    kept = (pairs >= 0) & ((pairs >= MIN_CORRELATION * pairs[:, :1]) | (ranks < MIN_PEERS))
    peers[known, : len(ranks)] = np.where(kept, known[order], -1)
    strengths[known, : len(ranks)] = kept * pairs.clip(1e-3)
    return peers, strengths
