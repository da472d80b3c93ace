"""Which features a sensor's channels give, and how each is computed from their samples."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from iobt_edge.features.waveform.buffer import SampleBuffer
from iobt_edge.kernels import Indices, Reals
from iobt_edge.kernels.waveform.cross import cross_features
from iobt_edge.kernels.waveform.spectrum import SPECTRAL, spectral_features
from iobt_edge.kernels.waveform.statistics import OCTAVES, STATISTICS, describe, filter_octaves
from iobt_edge.protocol import Group

BUNDLE_SIZE = 4  # channels: it keeps the pairs of a sensor linear in its channels

_AXIS = re.compile(r"(.?|.*[^A-Za-z]|.*[a-z](?=[XYZ]))[xyzXYZ]")  # x, ax, acc_x, accX; not lux


@dataclass(frozen=True, slots=True, eq=False)
class Recipe:
    """Features that are computed together."""

    group: Group
    features: dict[str, str]  # each one's name, and its parent channel
    compute: Callable[[Reals], Reals]  # a row for each frame end, NaN if its samples are gone


def recipes(buffers: Mapping[str, SampleBuffer], groups: Collection[Group]) -> Iterator[Recipe]:
    """The derived features of a sensor with these channels."""
    for channel, buffer in buffers.items():
        for group, (names, compute) in _OF_ONE_CHANNEL.items():
            if group in groups:
                features = {f"{channel}.{name}": channel for name in names}
                yield Recipe(group, features, partial(compute, buffer))
    if Group.CROSS in groups:
        for bundle, channels in _bundles(buffers).items():
            if len(channels) > 1:
                compute_cross = partial(_cross, [buffers[channel] for channel in channels])
                yield Recipe(Group.CROSS, _cross_features(bundle, channels), compute_cross)


def _bundles(channels: Iterable[str]) -> dict[str, list[str]]:
    """The axes of each vector, and then the other channels, in the order that they came."""
    bundles: dict[str, list[str]] = {}
    others = 0
    for channel in channels:
        axis = _AXIS.fullmatch(channel)
        name = axis and f"{axis[1]}xyz"
        if not name or len(bundles.get(name, ())) == BUNDLE_SIZE:
            name = f"bundle{others // BUNDLE_SIZE + 1}"
            others += 1
        bundles.setdefault(name, []).append(channel)
    return bundles


def _longest(spans: Indices) -> int:
    return int((spans[:, 1] - spans[:, 0]).max(initial=0))


def _statistical(buffer: SampleBuffer, ends: Reals) -> Reals:
    out = np.full((len(ends), len(STATISTICS)), np.nan)
    describe(buffer.values, buffer.spans(ends), out)
    return out


def _frequency(buffer: SampleBuffer, ends: Reals) -> Reals:
    spans, out = buffer.spans(ends), np.full((len(ends), len(SPECTRAL)), np.nan)
    points = np.empty(2 * _longest(spans), np.complex128)
    spectral_features(buffer.times, buffer.values, spans, buffer.window, points, out)
    return out


def _filter_bank(buffer: SampleBuffer, ends: Reals) -> Reals:
    spans, out = buffer.spans(ends), np.full((len(ends), len(OCTAVES)), np.nan)
    filter_octaves(buffer.values, spans, np.empty(_longest(spans)), out)
    return out


_OF_ONE_CHANNEL = {
    Group.STATISTICAL: (STATISTICS, _statistical),
    Group.FREQUENCY: (SPECTRAL, _frequency),
    Group.FILTER_BANK: (OCTAVES, _filter_bank),
}


def _cross_features(bundle: str, channels: Sequence[str]) -> dict[str, str]:
    """A pair's parent is its later channel, so that a passing channel leaves no feature behind."""
    whole = "magnitude", "magnitude_std", *(f"pc{number + 1}" for number in range(len(channels)))
    pairs = {f"{one}.corr.{other}": other for one, other in combinations(channels, 2)}
    return {f"{bundle}.{name}": channels[0] for name in whole} | pairs


def _cross(buffers: Sequence[SampleBuffer], ends: Reals) -> Reals:
    size, spans = len(buffers), np.stack([buffer.spans(ends) for buffer in buffers])
    padded = [*buffers, *[buffers[0]] * (BUNDLE_SIZE - size)]  # one length, so one compilation
    times, values = tuple(t.times for t in padded), tuple(t.values for t in padded)
    magnitudes, covariances = np.zeros((len(ends), 2)), np.zeros((len(ends), size, size))
    aligned = np.empty((size + 1, _longest(spans[0])))
    cross_features(times, values, spans, aligned, magnitudes, covariances)

    components = np.sqrt(np.linalg.eigvalsh(covariances)[:, ::-1].clip(min=0))
    spreads = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    spreads[spreads == 0] = 1  # gives a constant a correlation of 0
    one, other = zip(*combinations(range(size), 2), strict=True)
    correlations = covariances[:, one, other] / (spreads[:, one] * spreads[:, other])

    out = np.hstack([magnitudes, components, correlations])
    empty = spans[:, :, 1] == 0
    out[empty.all(axis=0)] = np.nan
    for buffer, missing in zip(buffers, empty, strict=True):
        if missing.any():
            out[missing & buffer.began(ends)] = np.nan
    return out
