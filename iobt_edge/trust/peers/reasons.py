"""What the models say about a sensor, in terms that a technician can act on."""

from collections.abc import Sequence

import numpy as np

from iobt_edge import blas
from iobt_edge.events import Checkability
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Readings
from iobt_edge.protocol import FaultKind
from iobt_edge.trust.detector import Diagnosis, Window
from iobt_edge.trust.label_evidence import TestedChannel
from iobt_edge.trust.peers.evidence import LinearEvidence, NeighbourEvidence
from iobt_edge.trust.peers.linear import LinearModel
from iobt_edge.trust.peers.neighbours import NeighbourModel
from iobt_edge.trust.peers.scaling import mean_of_known

LATEST = 16  # rounds that show the size of an error
ONE_SIDED = 0.8  # of the mean absolute error, that its mean is for an offset
CLOSEST_PEERS, CLOSE, UNCORRELATED = 2, 0.5, 0.25  # the last two are correlations


def diagnose(
    sensor: int,
    recent: Window,
    residuals: Readings,
    model: LinearModel | NeighbourModel,
    names: Sequence[str],
) -> Diagnosis:
    """`residuals` are by round of `recent`, and by channel of the model."""
    scaling, sizes = model.scaling, mean_of_known(abs(residuals[-LATEST:]))[0]
    channel = int(np.where(scaling.owners == sensor, sizes, -1).argmax())
    column, errors = (
        int(scaling.columns[channel]),
        np.nan_to_num(residuals[:, channel]).astype(float),
    )
    # The change point: since then, its errors have been nearer their present size than 0.
    onset = len(errors) - 1 - int(np.cumsum(abs(errors[::-1]) - sizes[channel] / 2).argmax())
    if onset and np.isnan(residuals[onset - 1, channel]):  # its first reading was taken for a spike
        onset -= 1
    errors, seen = errors[onset:], recent.values[onset:, column]
    steps = mean_of_known(abs(np.diff(seen)))[0] / scaling.deviations[channel]
    usual_steps = mean_of_known(abs(np.diff(model.past_of(channel))))[0]
    if abs(errors.mean()) > ONE_SIDED * abs(errors).mean():
        kind = FaultKind.OFFSET
        fault = f"reads {'high' if errors.mean() > 0 else 'low'} (offset, gain or drift)"
    elif steps > max(abs(errors).mean(), 1.5 * usual_steps):
        kind, fault = FaultKind.NOISE, "is noisy"
    else:
        kind = FaultKind.MISMATCH
        fault = "does not follow the other sensors (replayed, forged, wrong gain, or moved)"
    worst = len(errors) - 1 - int(abs(errors[: -LATEST - 1 : -1]).argmax())
    expected = seen[worst] - errors[worst] * scaling.deviations[channel]
    reason = (
        f"{names[column]} {fault}: saw {seen[worst]:.6g}, "
        f"expected about {expected:.4g} from the other sensors"
    )
    return Diagnosis(column, kind, reason, int(recent.seqs[onset]), float(recent.times[onset]))


def resting(column: int, recent: Window, names: Sequence[str]) -> Diagnosis:
    values = recent.values[:, column]
    onset = int(np.flatnonzero(np.r_[True, values != values[-1]])[-1])
    reason = f"{names[column]} stays at {values[-1]:.6g}; expected it to follow the other sensors"
    since = int(recent.seqs[onset]), float(recent.times[onset])
    return Diagnosis(column, FaultKind.STUCK, reason, *since)


def closest_peers(model: LinearModel) -> dict[int, list[int]]:
    """By sensor, the few that correlate closely with it."""
    sensors, firsts = np.unique(model.scaling.owners, return_index=True)
    if not len(sensors):
        return {}
    best = np.maximum.reduceat(np.maximum.reduceat(_correlations(model), firsts), firsts, axis=1)
    ranked = np.argsort(-best, kind="stable")[:, :CLOSEST_PEERS]
    is_close = np.take_along_axis(best, ranked, axis=1) >= CLOSE
    return {
        sensor: peers[close].tolist()
        for sensor, peers, close in zip(sensors.tolist(), sensors[ranked], is_close, strict=True)
    }


def tested_channels(column: int, model: LinearModel) -> list[TestedChannel]:
    """A channel, with the one of another sensor that it follows most closely."""
    columns = model.scaling.columns
    return [
        TestedChannel(column, int(columns[row.argmax()]), bool(row.max() < UNCORRELATED))
        for row in _correlations(model)[columns == column]
    ]


def checkability(
    neighbours: NeighbourEvidence, linear: LinearEvidence, registry: FeatureRegistry
) -> list[Checkability]:
    scaling, peers = neighbours.model.scaling, closest_peers(linear.model)
    typical = neighbours.usual * scaling.deviations
    bars = neighbours.bars * scaling.deviations
    found = dict(zip(scaling.columns.tolist(), zip(typical, bars, strict=True), strict=True))
    scaling = linear.model.scaling
    bars, typical = np.multiply(linear.bars(linear.model.everyone), scaling.deviations)
    for column, error, bar in zip(scaling.columns.tolist(), typical, bars, strict=True):
        found[column] = error, min(bar, found.get(column, (0, np.inf))[1])
    return [
        Checkability(
            registry.sensors[owner := int(registry.owners[column])],
            registry.features[column],
            float(error),
            float(bar) if np.isfinite(bar) else None,
            tuple(registry.sensors[peer] for peer in peers.get(owner, ())),
        )
        for column, (error, bar) in sorted(found.items())
    ]


def _correlations(model: LinearModel) -> Readings:
    """Their absolute values, by pair of channels; 0 within a sensor."""
    past, owners = np.where(np.isnan(model.past), np.float32(0), model.past), model.scaling.owners
    with blas.single_threaded():
        products = abs(past @ past.T)
    norms = np.sqrt(products.diagonal()).clip(min=1e-9)
    return np.asarray(products / np.outer(norms, norms) * (owners[:, None] != owners))
