"""The second level of trust: has a sensor's error jumped beyond anything in its past?

Both tests compare a recent mean error with a *bar*, made from the margin, the sensor's record and
its tolerance. The *record* is the worst cross-validated mean error of its past, or its recent level
if that is higher. An error that grows gradually, as a season's does, raises that level as it goes.
One that passes the bar must also have come with a jump in the sensor's own readings.
"""

from collections.abc import Callable

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.trust.detector import Renaming, Window
from iobt_edge.trust.peers.linear import LinearModel
from iobt_edge.trust.peers.neighbours import NeighbourModel
from iobt_edge.trust.peers.scaling import RESOLUTION, Scaling, mean_of_known, moving_means

Tolerances = Callable[[Scaling], Reals]  # by channel, in deviations

NEAR_BAR, MANY_NEAR = 0.7, 1 / 4  # of a bar, and of the sensors


def many_near(ratios: Reals, sensors: int) -> bool:
    """Whether so many other sensors are near their bars that one past its own is no outlier."""
    return bool(np.count_nonzero(ratios > NEAR_BAR) > MANY_NEAR * sensors)


class NeighbourEvidence:
    """For errors that are large and lasting, in any minority of the sensors at once."""

    SPAN, LEVEL_SPAN = 96, 256  # rounds over which the mean, and the level, follow the errors
    RECORD_SHARE = 1 / 20  # of the past, the least that must be that bad to set a record
    MAX_BARS = 3  # that one error can count for, so that a brief outlier is not a fault
    ABRUPT = 0.6  # of the error, that must have come at once

    def __init__(self, registry: FeatureRegistry, tolerances: Tolerances) -> None:
        self._tolerances = tolerances
        self._mean, self._level = registry.by_column(0.0), registry.by_column(0.0)

    def use(self, model: NeighbourModel, margin: float) -> None:
        self._margin, self._tolerance = margin, self._tolerances(model.scaling)
        self.model, past = model, model.held_out.by_channel
        length = max(self.SPAN / model.spacing, self.RECORD_SHARE * len(past))
        records = moving_means(past, length).max(axis=0)
        self._records = np.where(model.scaling.measured, records, np.inf)

    def bars(self) -> Reals:
        """By channel."""
        level = self._level.array[self.model.scaling.columns]
        return np.asarray(self._margin * np.maximum(self._records, level) + self._tolerance)

    def add(self, errors: Readings, rounds_each: int, faulty: Mask) -> Reals:
        """Returns each sensor's error in these frames, in bars; NaN if it was not checked."""
        scaling, bars = self.model.scaling, self.bars()
        mean, level = self._mean.array[scaling.columns], self._level.array[scaling.columns]
        latest, counts = mean_of_known(np.minimum(errors, self.MAX_BARS * bars))
        mean += (latest - mean) * (1 - (1 - rounds_each / self.SPAN) ** counts)
        level += (mean - level) * ~faulty[scaling.owners] * counts * rounds_each / self.LEVEL_SPAN
        self._mean.array[scaling.columns], self._level.array[scaling.columns] = mean, level
        checked = scaling.worst_by_sensor(counts) > 0
        return np.where(checked, self._by_sensor(latest / bars), np.nan)

    def ratios(self) -> Reals:
        """By sensor, its mean error in bars."""
        return self._by_sensor(self._ratios())

    def abrupt(self, recent: Window, peers: Mask) -> Mask:
        """The sensors with a channel past its bar whose readings jumped by most of its error."""
        scaling = self.model.scaling
        errors = mean_of_known(self.model.errors(recent.values[-16::2], peers).by_channel)[0]
        jumped = scaling.abruptness(recent.values) >= self.ABRUPT * errors
        return scaling.worst_by_sensor(jumped & (self._ratios() > 1)) > 0

    def accept(self, sensors: Indices | int) -> None:
        """Take their present errors as their level."""
        columns = self._columns_of(sensors)
        self._level.array[columns] = np.maximum(self._level.array, self._mean.array)[columns]

    def restart(self, sensor: int, ratio: float = 0.0) -> None:
        """Take at most this many bars as its mean error."""
        columns, ratios = self._columns_of(sensor), self._ratios()
        worse = ratios[self.model.scaling.owners == sensor].clip(min=max(ratio, 1e-9))
        self._mean.array[columns] *= ratio / worse
        self.accept(sensor)

    def inherit(self, renaming: Renaming) -> None:
        """Without its mean error, a faulty sensor would seem to have recovered."""
        old, new = renaming.old_columns, renaming.new_columns
        for array in self._mean.array, self._level.array:
            array[new] = np.maximum(array[old], array[new])

    def _ratios(self) -> Reals:
        return np.asarray(self._mean.array[self.model.scaling.columns] / self.bars())

    def _by_sensor(self, ratios: Reals) -> Reals:
        """Midway between its channels' mean, which hides one bad channel, and their worst, which
        grows with their number."""
        scaling = self.model.scaling
        counts = np.bincount(scaling.owners, scaling.measured, scaling.sensors).clip(min=1)
        means = np.bincount(scaling.owners, ratios, scaling.sensors) / counts
        return np.asarray((means + scaling.worst_by_sensor(ratios)) / 2)

    def _columns_of(self, sensors: Indices | int) -> Indices:
        return self.model.scaling.columns[np.isin(self.model.scaling.owners, sensors)]


class LinearEvidence:
    """For a channel that breaks a close relation, even with readings that look normal alone."""

    # These are as above.
    SPAN, LEVEL_SPAN = 16, 128
    RECORD_SHARE = 1 / 64
    MAX_BARS = 2
    ABRUPT = 1 / 3
    # Errors that persist have had few independent chances to set a record, so it is multiplied by
    # up to this much, as their autocorrelation over that share of the past goes from 0 to 1.
    PERSISTENCE = 15
    FEW = 1 / 8  # of a sensor's channels

    def __init__(self, registry: FeatureRegistry, tolerances: Tolerances) -> None:
        self._tolerances = tolerances
        self._level = registry.by_column(0.0)

    def use(self, model: LinearModel, margin: float) -> None:
        self._margin = margin
        self.model, self._tolerance = model, self._tolerances(model.scaling)
        self._length = max(self.SPAN / model.spacing, self.RECORD_SHARE * len(model.scaling.past))
        self._ranges = moving_means(abs(model.scaling.past), self._length).max(axis=0).clip(min=2)
        self._records: tuple[bytes, Reals, Reals] | None = None

    def bars(self, peers: Mask) -> tuple[Reals, Reals]:
        """By channel, its bar and its usual error, with these channels as predictors."""
        if not self._records or self._records[0] != peers.tobytes():
            past, lag = self.model.fit(peers).held_out, max(int(self._length), 1)
            persistence = (past[lag:] * past[:-lag]).sum(axis=0) / (past**2).sum(axis=0).clip(1e-9)
            records = moving_means(abs(past), self._length).max(axis=0)
            records *= 1 + (self.PERSISTENCE - 1) * persistence.clip(0, 1)
            records[~self.model.scaling.measured] = np.inf
            self._records = peers.tobytes(), records, abs(past).mean(axis=0)
        _, records, usual = self._records
        level = self._level.array[self.model.scaling.columns]
        return np.maximum(self._margin * np.maximum(records, level), self._tolerance), usual

    def measure(self, recent: Window, peers: Mask) -> tuple[Reals, Reals]:
        """By channel, its mean error over the span, in deviations and in bars."""
        scaling, bars = self.model.scaling, self.bars(peers)[0]
        errors = abs(self.model.residuals(recent.values[-self.SPAN :], peers))
        errors[~recent.reported[-self.SPAN :, scaling.owners]] = np.nan
        capped = np.nansum(np.minimum(errors, self.MAX_BARS * bars), axis=0) / self.SPAN
        return mean_of_known(errors)[0], capped / bars

    def follow(self, errors: Reals, rounds: int, sound: Mask) -> None:
        columns = self.model.scaling.columns[sound]
        self._level.array[columns] += (errors[sound] - self._level.array[columns]) * (
            rounds / self.LEVEL_SPAN
        )

    def isolate(self, recent: Window, peers: Mask, most: float) -> list[int]:
        """The sensors to blame. None, if that would be over `most`.

        One sensor's error leaks into the others' residuals. So the worst is left out and the rest
        are tested again, until they agree. Then each that was left out is tested against them.
        One outside its past range is left to the other test, since a process event looks the same;
        but that would not move only a few of a sensor's many channels.
        """
        scaling, peers, blamed = self.model.scaling, peers.copy(), list[int]()
        steps = scaling.abruptness(recent.values[-2 * self.SPAN :])

        def failing() -> Reals:
            errors, ratios = self.measure(recent, peers)
            failed = (ratios > 1) & (steps >= self.ABRUPT * errors)
            return np.asarray(failed * errors / (self.bars(peers)[1] + RESOLUTION))

        while (sizes := failing() * peers).any():
            blamed.append(int(scaling.owners[sizes.argmax()]))
            peers &= scaling.owners != blamed[-1]
            if len(blamed) > most or len(set(scaling.owners[peers])) < 2:
                return []
        others = scaling.worst_by_sensor(self.measure(recent, peers)[1] * peers)
        if many_near(others, len(set(scaling.owners))):
            return []
        extremes = mean_of_known(abs(scaling.z_scores(recent.values[-self.SPAN :])))[0]
        outside = scaling.worst_by_sensor(extremes > self._ranges) > 0
        if np.count_nonzero(np.delete(outside, blamed)) > 1:  # it would be extrapolating
            return []
        failed = np.bincount(scaling.owners, failing() > 0, scaling.sensors)
        few = failed <= self.FEW * np.bincount(scaling.owners, minlength=scaling.sensors)
        confirmed = (failed > 0) & (few | ~outside)
        return [sensor for sensor in blamed if confirmed[sensor]]

    def accept(self, errors: Reals, channels: Mask) -> None:
        self._level.array[self.model.scaling.columns[channels]] = errors[channels]
