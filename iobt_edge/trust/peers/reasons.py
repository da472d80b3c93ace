"""What the models say about a sensor, in terms that a technician can act on."""

from collections.abc import Sequence

import numpy as np

from iobt_edge.events import Checkability
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Reals
from iobt_edge.protocol import FaultKind
from iobt_edge.trust.detector import Diagnosis, Window
from iobt_edge.trust.label_evidence import TestedChannel
from iobt_edge.trust.peers.evidence import LinearEvidence, NeighbourEvidence
from iobt_edge.trust.peers.scaling import Scaling, mean_of_known

LATEST = 16  # rounds that show the size of an error
ONE_SIDED = 0.8  # of the mean absolute error, that its mean is for an offset
CLOSEST_PEERS, CLOSE, UNCORRELATED = 2, 0.5, 0.25  # the last two are correlations


def diagnose(
    sensor: int, recent: Window, residuals: Reals, scaling: Scaling, names: Sequence[str]
) -> Diagnosis:
    """`residuals` are by round of `recent`, and by channel of `scaling`."""
    sizes = mean_of_known(abs(residuals[-LATEST:]))[0]
    channel = int(np.where(scaling.owners == sensor, sizes, -1).argmax())
    column, errors = int(scaling.columns[channel]), np.nan_to_num(residuals[:, channel])
    # The change point: since then, its errors have been nearer their present size than 0.
    onset = len(errors) - 1 - int(np.cumsum(abs(errors[::-1]) - sizes[channel] / 2).argmax())
    if onset and np.isnan(residuals[onset - 1, channel]):  # its first reading was taken for a spike
        onset -= 1
    errors, seen = errors[onset:], recent.values[onset:, column]
    steps = mean_of_known(abs(np.diff(seen)))[0] / scaling.deviations[channel]
    usual_steps = mean_of_known(abs(np.diff(scaling.past[:, channel])))[0]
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


def closest_peers(scaling: Scaling) -> dict[int, list[int]]:
    """By sensor, the few that correlate closely with it."""
    peers, correlations = {}, _correlations(scaling)
    for sensor in np.unique(scaling.owners).tolist():
        best = correlations[scaling.owners == sensor].max(axis=0)
        ranked = scaling.owners[np.argsort(-best)[: np.count_nonzero(best >= CLOSE)]]
        peers[sensor] = list(dict.fromkeys(ranked.tolist()))[:CLOSEST_PEERS]
    return peers


def tested_channels(column: int, scaling: Scaling) -> list[TestedChannel]:
    """A channel, with the one of another sensor that it follows most closely."""
    return [
        TestedChannel(column, int(scaling.columns[row.argmax()]), bool(row.max() < UNCORRELATED))
        for row in _correlations(scaling)[scaling.columns == column]
    ]


def checkability(
    neighbours: NeighbourEvidence, linear: LinearEvidence, registry: FeatureRegistry
) -> list[Checkability]:
    scaling, peers = neighbours.model.scaling, closest_peers(linear.model.scaling)
    typical = mean_of_known(neighbours.model.held_out.by_channel)[0] * scaling.deviations
    bars = neighbours.bars() * scaling.deviations
    found = dict(zip(scaling.columns.tolist(), zip(typical, bars, strict=True), strict=True))
    scaling = linear.model.scaling
    bars, typical = np.multiply(linear.bars(scaling.owners >= 0), scaling.deviations)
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


def _correlations(scaling: Scaling) -> Reals:
    """Their absolute values, by pair of channels; 0 within a sensor."""
    past = np.nan_to_num(scaling.past).astype(np.float64)
    norms = np.linalg.norm(past, axis=0).clip(min=1e-9)
    products = abs(past.T @ past) / np.outer(norms, norms)
    return np.asarray(products * (scaling.owners[:, None] != scaling.owners))
