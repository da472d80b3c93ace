"""The second level of trust: has a sensor's error jumped beyond anything in its past?

Both tests compare a recent mean error with a *bar*, made from the margin, the sensor's record and
its tolerance. The *record* is the worst cross-validated mean error of its past, or its recent level
if that is higher. An error that grows gradually, as a season's does, raises that level as it goes.
One that passes the bar must also have come with a jump in the sensor's own readings.
"""

from typing import NamedTuple

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.trust.errors import (
    RESOLUTION,
    choose_predictors,
    follow_linear_errors,
    follow_neighbour_errors,
    measure_linear_errors,
    rate_neighbour_errors,
)
from iobt_edge.protocol import split_feature
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import Renaming, Window
from iobt_edge.trust.peers.linear import LinearModel
from iobt_edge.trust.peers.neighbours import Errors, NeighbourModel
from iobt_edge.trust.peers.scaling import Scaling, mean_of_known, worst_means

DEFAULT_TOLERANCE = 0.7  # deviations
NEAR_BAR, MANY_NEAR = 0.7, 1 / 4  # of a bar, and of the sensors


def many_near(ratios: Reals, sensors: int) -> bool:
    """Whether so many other sensors are near their bars that one past its own is no outlier."""
    return bool(np.count_nonzero(ratios > NEAR_BAR) > MANY_NEAR * sensors)


def _tolerances(scaling: Scaling, settings: EngineSettings, registry: FeatureRegistry) -> Reals:
    """By channel, in deviations."""
    given = np.full(len(scaling.columns), np.nan)
    configured = [
        registry.entries[name].number for name in settings.sensors.keys() & registry.entries
    ]
    for channel in np.flatnonzero(np.isin(scaling.owners, configured)).tolist():
        feature = registry.features[scaling.columns[channel]]
        given[channel] = settings.tolerance_of(*split_feature(feature))
    return np.where(np.isnan(given), DEFAULT_TOLERANCE, given / scaling.deviations)


class NeighbourEvidence:
    """For errors that are large and lasting, in any minority of the sensors at once."""

    SPAN, LEVEL_SPAN = 96, 256  # rounds over which the mean, and the level, follow the errors
    RECORD_SHARE = 1 / 20  # of the past, the least that must be that bad to set a record
    MAX_BARS = 3.0  # that one error can count for, so that a brief outlier is not a fault
    ABRUPT = 0.6  # of the error, that must have come at once

    bars: Reals  # by channel
    ratios: Reals  # by sensor, its mean error in bars
    any_past_bar: bool

    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        self._settings, self._registry = settings, registry
        self._mean, self._level = registry.by_column(0.0), registry.by_column(0.0)

    def use(self, model: NeighbourModel, held_out: Errors, margin: float) -> None:
        self.model, self._margin, scaling, past = model, margin, model.scaling, held_out.residuals
        self._tolerance = _tolerances(scaling, self._settings, self._registry)
        length = max(self.SPAN / model.spacing, self.RECORD_SHARE * len(past))
        self._records = np.where(scaling.measured, worst_means(past.T, length), np.inf)
        self.usual = mean_of_known(abs(past))[0]  # by channel, its mean error in the past
        self.bars, self.ratios = np.empty(len(scaling.columns)), np.empty(scaling.sensors)
        self._rate()

    def add(self, errors: Errors, rounds_each: int, faulty: Mask) -> Reals:
        """Returns each sensor's error in these frames, in bars; NaN if it was not checked."""
        scaling, latest = self.model.scaling, np.empty(len(faulty))
        channels = scaling.columns, scaling.starts, self.bars
        rates = rounds_each / self.SPAN, rounds_each / self.LEVEL_SPAN
        state = self._mean.array, self._level.array
        follow_neighbour_errors(
            errors.residuals, *channels, faulty, self.MAX_BARS, *rates, *state, latest
        )
        self._rate()
        return latest

    def abrupt(self, recent: Window, peers: Mask) -> Mask:
        """The sensors with a channel past its bar whose readings jumped by most of its error."""
        scaling = self.model.scaling
        errors = mean_of_known(abs(self.model.errors(recent.values[-16::2], peers).residuals))[0]
        jumped = scaling.abruptness(recent.values) >= self.ABRUPT * errors
        return scaling.worst_by_sensor(jumped & (self._by_channel() > 1)) > 0

    def is_in_past_range(self, sensor: int, recent: Window) -> bool:
        """Whether each of its recent readings is, give or take its tolerance."""
        scores, starts = self.model.scaling.z_scores(recent.values), self.model.scaling.starts
        for channel in range(starts[sensor], starts[sensor + 1]):
            past, slack = self.model.past_of(channel), self._tolerance[channel]
            lowest, highest = np.fmin.reduce(past) - slack, np.fmax.reduce(past) + slack
            if ((scores[:, channel] < lowest) | (scores[:, channel] > highest)).any():
                return False
        return True

    def accept(self, sensors: Indices | int) -> None:
        """Take their present errors as their level."""
        columns = self._columns_of(sensors)
        self._level.array[columns] = np.maximum(self._level.array, self._mean.array)[columns]
        self._rate()

    def restart(self, sensor: int, ratio: float = 0.0) -> None:
        """Take at most this many bars as its mean error."""
        worse = self._by_channel()[self.model.scaling.owners == sensor].clip(min=max(ratio, 1e-9))
        self._mean.array[self._columns_of(sensor)] *= ratio / worse
        self.accept(sensor)

    def inherit(self, renaming: Renaming) -> None:
        """Without its mean error, a faulty sensor would seem to have recovered."""
        old, new = renaming.old_columns, renaming.new_columns
        for array in self._mean.array, self._level.array:
            array[new] = np.maximum(array[old], array[new])

    def _rate(self) -> None:
        """Bring `bars` and `ratios` up to date."""
        scaling, state = self.model.scaling, (self._mean.array, self._level.array)
        channels = scaling.columns, scaling.starts, self._records, self._tolerance
        found = self.bars, self.ratios
        self.any_past_bar = rate_neighbour_errors(*channels, self._margin, *state, *found)

    def _by_channel(self) -> Reals:
        """Its mean error in bars."""
        return np.asarray(self._mean.array[self.model.scaling.columns] / self.bars)

    def _columns_of(self, sensors: Indices | int) -> Indices:
        return self.model.scaling.columns[np.isin(self.model.scaling.owners, sensors)]


class LinearErrors(NamedTuple):
    """By channel."""

    sizes: Reals  # its mean error, in deviations
    ratios: Reals  # the same in bars
    peers: Mask  # it served as a predictor
    any_past_bar: bool


class LinearEvidence:
    """For a channel that breaks a close relation, even with readings that look normal alone."""

    # These are as above.
    SPAN, LEVEL_SPAN = 16, 128
    RECORD_SHARE = 1 / 64
    MAX_BARS = 2.0
    ABRUPT = 1 / 3
    # Errors that persist have had few independent chances to set a record, so it is multiplied by
    # up to this much, as their autocorrelation over that share of the past goes from 0 to 1.
    PERSISTENCE = 15
    FEW = 1 / 8  # of a sensor's channels

    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        self._settings, self._registry = settings, registry
        self._level = registry.by_column(0.0)

    def use(self, model: LinearModel, margin: float) -> None:
        self.model, self._margin = model, margin
        self._tolerance = _tolerances(model.scaling, self._settings, self._registry)
        self._length = max(self.SPAN / model.spacing, self.RECORD_SHARE * model.past.shape[1])
        self._ranges = worst_means(model.past, self._length).clip(min=2)
        self._records: tuple[bytes, Reals, Reals] | None = None

    def bars(self, peers: Mask) -> tuple[Reals, Reals]:
        """By channel, its bar and its usual error, with these channels as predictors."""
        if not self._records or self._records[0] != peers.tobytes():
            past, lag = self.model.fit(peers).held_out, max(int(self._length), 1)
            squares = np.vecdot(past, past).clip(min=1e-9)
            persistence = np.vecdot(past[:, lag:], past[:, :-lag]) / squares
            records = worst_means(past, self._length)
            records *= 1 + (self.PERSISTENCE - 1) * persistence.clip(0, 1)
            records[~self.model.scaling.measured] = np.inf
            self._records = peers.tobytes(), records, abs(past).mean(axis=1).astype(np.float64)
        _, records, usual = self._records
        level = self._level.array[self.model.scaling.columns]
        return np.maximum(self._margin * np.maximum(records, level), self._tolerance), usual

    def measure(self, recent: Window, faulty: Mask) -> LinearErrors:
        """Over the span, with the channels of sound sensors as predictors."""
        scaling = self.model.scaling
        scores, peers = scaling.z_scores(recent.values[-self.SPAN :]), self.model.everyone.copy()
        choose_predictors(scores, scaling.owners, faulty, peers)
        return self._measure(scores, recent.reported[-self.SPAN :], peers)

    def follow(self, errors: LinearErrors, rounds: int) -> None:
        """Move the level of each predictor towards its error."""
        columns, rate = self.model.scaling.columns, rounds / self.LEVEL_SPAN
        follow_linear_errors(errors.sizes, errors.peers, columns, rate, self._level.array)

    def isolate(self, recent: Window, peers: Mask, most: float) -> list[int]:
        """The sensors to blame. None, if that would be over `most`.

        One sensor's error leaks into the others' residuals. So the worst is left out and the rest
        are tested again, until they agree. Then each that was left out is tested against them.
        One outside its past range is left to the other test, since a process event looks the same;
        but that would not move only a few of a sensor's many channels.
        """
        scaling, peers, blamed = self.model.scaling, peers.copy(), list[int]()
        steps = scaling.abruptness(recent.values[-2 * self.SPAN :])
        span = scaling.z_scores(recent.values[-self.SPAN :]), recent.reported[-self.SPAN :]

        def failing() -> Reals:
            errors, ratios, *_ = self._measure(*span, peers)
            failed = (ratios > 1) & (steps >= self.ABRUPT * errors)
            return np.asarray(failed * errors / (self.bars(peers)[1] + RESOLUTION))

        while (sizes := failing() * peers).any():
            blamed.append(int(scaling.owners[sizes.argmax()]))
            peers &= scaling.owners != blamed[-1]
            if len(blamed) > most or len(set(scaling.owners[peers])) < 2:
                return []
        others = scaling.worst_by_sensor(self._measure(*span, peers).ratios * peers)
        if many_near(others, len(set(scaling.owners))):
            return []
        extremes = mean_of_known(abs(span[0]))[0]
        outside = scaling.worst_by_sensor(extremes > self._ranges) > 0
        if np.count_nonzero(np.delete(outside, blamed)) > 1:  # it would be extrapolating
            return []
        failed = np.bincount(scaling.owners, failing() > 0, scaling.sensors)
        few = failed <= self.FEW * np.bincount(scaling.owners, minlength=scaling.sensors)
        confirmed = (failed > 0) & (few | ~outside)
        return [sensor for sensor in blamed if confirmed[sensor]]

    def accept(self, sensor: int, errors: LinearErrors) -> None:
        """Take its present errors as its level."""
        its = self.model.scaling.owners == sensor
        self._level.array[self.model.scaling.columns[its]] = errors.sizes[its]

    def _measure(self, scores: Readings, reported: Mask, peers: Mask) -> LinearErrors:
        residuals, owners = self.model.residuals(scores, peers), self.model.scaling.owners
        bars, sizes, ratios = self.bars(peers)[0], np.empty(len(peers)), np.empty(len(peers))
        past_bar = measure_linear_errors(
            residuals, reported, owners, bars, self.MAX_BARS, sizes, ratios
        )
        return LinearErrors(sizes, ratios, peers, past_bar)
