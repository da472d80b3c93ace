"""Derives features from time again, from stored frames and the channels' pasts before them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.frames import NamedFrames
from iobt_edge.features.open_frame import NO_PULSES
from iobt_edge.features.temporal.ladder import offers_for
from iobt_edge.kernels import Readings
from iobt_edge.kernels.temporal import advance_pasts, new_decays

SavedPasts = Mapping[str, NDArray[Any]]  # as `TemporalTransform.save` gives them


def derivable(pasts: SavedPasts, features: Sequence[str]) -> list[str]:
    """Those of these features that follow from the others and from the pasts."""
    channels = set(pasts["pasts/channels"].tolist()).intersection(features)
    offered = {offer.name for offer in offers_for(float(pasts["pasts/period"]), lags=True)}
    parts = (feature.rpartition(".") for feature in features)
    return ["".join(part) for part in parts if part[0] in channels and part[2] in offered]


def rederive(pasts: SavedPasts, stored: NamedFrames, features: Sequence[str]) -> Readings:
    """By frame and feature. Frames alone do not show pulses, nor when a past was started again."""
    offers = {offer.name: offer for offer in offers_for(float(pasts["pasts/period"]), lags=True)}
    channels = pasts["pasts/channels"].tolist()
    places = {channel: place for place, channel in enumerate(channels)}
    parts = (feature.rpartition(".") for feature in features)
    layout = [
        (column, places[channel], *offers[name][1:])
        for column, (channel, _, name) in enumerate(parts, len(channels))
    ]
    values, spans = stored.in_columns([*channels, *features]), pasts["pasts/spans"].copy()
    advance_pasts(
        np.arange(len(channels)),
        np.array(layout, np.int64).reshape(-1, 4),
        spans,
        new_decays(spans),
        pasts["pasts/statistics"].copy(),
        stored.frames.times.copy(),
        NO_PULSES,
        values,
    )
    return values[:, len(channels) :]
