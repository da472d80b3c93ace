"""Measuring the reference: each column's scale, and each sensor's peers."""

from functools import reduce

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.survey import choose_probes
from iobt_edge.kernels.trust.neighbours import Survey
from iobt_edge.numeric import standardised_rows

TIE_PROBES = 4  # of a sensor's probes, the ones that show its ties
TIE_FRAMES = 256
PEERS = 24
MIN_PEERS = 4
MIN_TIE = 0.25  # of a sensor's strongest: weaker ones would only blur its neighbours
SAY = 0.3  # a peer's say in what is excused is its tie to this power
DAILY = 0.35  # half the amplitude of a daily rhythm, in deviations, at which it counts
ELDER = 0.9  # of a sensor's frames, that a peer as old as it was there for
# A channel that is still this correlated with itself after this part of the site's life has made
# few independent moves, so only a very close tie to another is believed.
SLOW, SLOW_LAG, SURE_TIE = 0.35, 16, 0.9
MAX_JUDGED = 512  # sensors, the oldest first: ties cost the square of this


def take_survey(
    reference: Readings,
    hours: Readings,
    labels: Readings,
    numeric: Mask,
    owners: Indices,
    sensors: int,
) -> Survey:
    """`reference` is by column and frame, oldest first, and `labels` by task and frame."""
    present = ~np.isnan(reference)
    counts = np.count_nonzero(present, axis=1)
    columns = np.lexsort((-counts, owners))
    starts = np.searchsorted(owners[columns], np.arange(sensors + 1))
    standard, scales = standardised_rows(reference)

    probes, tie_probes = np.zeros(len(owners), np.bool_), np.zeros((sensors, TIE_PROBES), np.int64)
    choose_probes(columns.copy(), starts, counts, scales, probes, tie_probes)

    sample = slice(None, None, 1 + reference.shape[1] // (TIE_FRAMES + 1))
    there = present[tie_probes[:, 0], sample] & (np.bincount(owners, probes, sensors) > 0)[:, None]
    peers, closeness = _peers(standard[tie_probes, sample], there)
    label_scales = np.where(numeric, standardised_rows(labels)[1].clip(min=1e-30), 0).astype(
        np.float32
    )
    rhythms = np.hypot(
        standard @ np.cos(hours * np.pi / 12), standard @ np.sin(hours * np.pi / 12)
    ) / counts.clip(min=1)
    daily = np.bincount(owners, rhythms > DAILY, sensors) > 0
    lag = reference.shape[1] // SLOW_LAG + 1
    persistence = np.vecdot(standard[:, lag:], standard[:, :-lag]) / (counts - lag).clip(min=1)
    adrift = persistence > SLOW
    for sensor in np.unique(owners[adrift]):
        own, theirs = columns[starts[sensor] : starts[sensor + 1]], peers[sensor]
        products = standard[own] @ standard[tie_probes[theirs[theirs >= 0]].ravel()].T
        adrift[own] &= np.abs(products).max(axis=1, initial=0) < SURE_TIE * counts[own]
    ties = peers, closeness, closeness**SAY, np.bincount(peers[peers >= 0], minlength=sensors) > 0
    return Survey(scales, probes, adrift, columns, starts, *ties, daily, label_scales)


def _peers(standard: Readings, present: Mask) -> tuple[Indices, Readings]:
    """From readings by sensor, probe and frame, and presence by sensor and frame.

    A peer was there in nearly all of a sensor's frames or, if it has not two such, in half. So
    newcomers, however many, have no say on the sensors that came before them.
    """
    sensors, _, frames = standard.shape
    peers, closeness = np.full((sensors, PEERS), -1), np.zeros((sensors, PEERS), np.float32)
    counts = present.sum(axis=1)
    known = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_JUDGED, (counts >= 4).sum())])
    if not len(known):
        return peers, closeness
    flat, there = standard[known].reshape(-1, frames), present[known] * np.float32(1)
    products = np.abs(flat @ flat.T).reshape(len(known), TIE_PROBES, -1, TIE_PROBES)
    together = there @ there.T
    ties = reduce(np.maximum, products.transpose(3, 0, 1, 2)).mean(axis=1) / together.clip(1)
    shared = together / there.sum(axis=1, keepdims=True)
    np.fill_diagonal(shared, 0)
    elders = np.count_nonzero(shared >= ELDER, axis=1, keepdims=True)
    ties = np.where(shared >= np.where(elders >= 2, ELDER, 0.5), ties, -1)

    order = np.argsort(-ties, axis=1, kind="stable")[:, :PEERS]
    ties, ranks = np.take_along_axis(ties, order, axis=1), np.arange(order.shape[1])
    kept = (ties >= 0) & ((ties >= MIN_TIE * ties[:, :1]) | (ranks < MIN_PEERS))
    peers[known, : len(ranks)] = np.where(kept, known[order], -1)
    closeness[known, : len(ranks)] = kept * ties.clip(1e-3)
    return peers, closeness
