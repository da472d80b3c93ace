"""Finding how few sensors suffice, and what losing each costs, with the daemon's selection."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import TypeVar

import numpy as np

from iobt_edge.ensemble.online import OnlineEnsemble
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.features.availability import Availability
from iobt_edge.features.temporal.names import CLOCK, is_nonlinear
from iobt_edge.kernels import Reals
from iobt_edge.planning.comparison import Result, Split, folds, overlap, result, scored
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.fixed_ensemble import FixedEnsemble
from iobt_edge.planning.information import information
from iobt_edge.planning.significance import credible
from iobt_edge.planning.strategies import Subsets
from iobt_edge.settings import EngineSettings, TaskSettings

SENSOR_COUNTS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
MEMBER_COUNTS = (1, 2, 3, 5, 10, 20)
MIN_GAP = 0.01  # between two scores, for the better to be worth another sensor
BEARABLE = 0.02  # the most score that losing a sensor may cost, for it to count as expendable
REPEAT_COST = 0.5  # the weight of redundancy; under 1, so that a sensor's duplicate outranks noise
TIMINGS = 30  # of one frame's vote; the fastest counts, since other programs only add time
NO_BUDGET = {"budget_sensors": None, "budget_bytes": None}  # the plan itself limits the sensors

OnProgress = Callable[[float, int], None]
T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    """A number of sensors and of members. The sensors are chosen inside each fold."""

    sensors: int
    members: int
    result: Result
    answers: Reals  # by frame, from the split that held it out
    traffic: float  # bytes a second
    size: float  # bytes
    latency: float  # seconds


@dataclass(frozen=True)
class SensorLoss:
    """How far the score falls without a sensor: at once, and after a refit."""

    sensor: str
    at_once: float
    refitted: float
    avoidable: bool  # it is not bearable, and the sensors that were left out would halve it

    @property
    def bearable(self) -> bool:
        return self.refitted <= BEARABLE


@dataclass(frozen=True)
class Study:
    by_sensors: Sequence[Option]
    by_members: Sequence[Option]
    plan: Option
    ranking: Sequence[str]  # the plan keeps the first of these
    subsets: Subsets
    losses: Sequence[SensorLoss]

    @property
    def kept(self) -> Sequence[str]:
        return self.ranking[: self.plan.sensors]

    @property
    def like_the_best(self) -> list[Option]:
        """The plan passed over any of these with fewer sensors for its lack of a backup."""
        return _like_the_best(self.by_sensors)

    @property
    def fewer_sensors(self) -> Option | None:
        """The option with the fewest sensors that scores like the plan, unless that is the plan."""
        alike = [*self._within_noise(self.by_sensors), *self.like_the_best]
        fewest = min(alike, key=lambda option: option.sensors)
        return fewest if fewest.sensors < self.plan.sensors else None

    @property
    def fewer_members(self) -> Option | None:
        fewest = self._within_noise(self.by_members)[0]
        return fewest if fewest.members < self.plan.members else None

    def _within_noise(self, options: Sequence[Option]) -> list[Option]:
        """Those that fall short of the plan by no more than its spread between folds."""
        score = self.plan.result.score
        least = score.value - max(score.spread, MIN_GAP)
        return [option for option in options if option.result.score.value >= least]


def study(
    data: Dataset,
    settings: EngineSettings,
    task: TaskSettings,
    rates: Mapping[str, float],
    progress: OnProgress,
) -> Study:
    """The plan is the fewest sensors that score like the best and omit no needed backup."""
    whole, trials = _Chooser(data, settings.seed), _Trials(data, settings, rates)
    counts = sorted({min(count, len(whole.ranking)) for count in SENSOR_COUNTS})
    sizes = sorted({*MEMBER_COUNTS} - {task.members})

    def tracked(stage: int, items: Sequence[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            progress((stage + done / len(items)) / 3, len(data))
            yield item

    by_sensors = [trials.option(count, task) for count in tracked(0, counts)]
    for plan in tracked(1, _like_the_best(by_sensors)):
        kept = whole.ranking[: plan.sensors]
        losses = trials.losses(kept, whole.ranking, task)
        if not any(loss.avoidable for loss in losses):
            break
    variants = (task.model_copy(update={"members": members}) for members in tracked(2, sizes))
    by_members = [plan, *(trials.option(plan.sensors, variant) for variant in variants)]
    by_members.sort(key=lambda option: option.members)
    subsets = _subsets(whole.ensemble(kept, task))
    return Study(by_sensors, by_members, plan, whole.ranking, subsets, losses)


def _like_the_best(options: Sequence[Option]) -> list[Option]:
    """The options within one standard error of the best."""
    best = max((option.result.score for option in options), key=lambda score: score.value)
    least = best.value - max(best.spread / len(best.folds) ** 0.5, MIN_GAP)
    return [option for option in options if option.result.score.value >= least]


def _ranking(data: Dataset) -> list[str]:
    """Sensors, in order of what their best feature adds to those of the sensors before."""
    known, owners, sensors = information(data, corrected=True), data.owners, data.sensors
    ranking, left, repeated = list[str](), np.array(sensors) != CLOCK, np.zeros(len(owners))
    while left.any() and len(ranking) < SENSOR_COUNTS[-1]:
        worth = known.relevance - REPEAT_COST * repeated / max(len(ranking), 1)
        best = int(np.where(left, worth, -np.inf).argmax())
        ranking.append(sensors[best])
        left &= owners != owners[best]
        repeated += np.nan_to_num(known.pairs(best).redundancy, posinf=0)  # if never together
    return ranking


class _Chooser:
    """Ranks the sensors of some frames, and fits members on any of them as a daemon would."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self._sensors, columns = data.sensors, credible(data, seed)
        allowed = np.isin(np.arange(len(data.features)), columns)
        self._offer = Availability(
            allowed,
            allowed,
            data.owners,
            distrusted=(),
            from_time=data.is_from_time,
            nonlinear=data.is_from_time & np.array([*map(is_nonlinear, data.features)]),
            built_in=int(data.owners[self._sensors.index(CLOCK)]) if CLOCK in self._sensors else -1,
        )
        rng = np.random.default_rng(seed)
        self._online = OnlineEnsemble(TaskSettings(), bool(data.classes), rng)
        self._online.recall(data.examples())
        self._online.finish_recall()
        self.ranking = _ranking(data.only(columns))

    def ensemble(self, sensors: Collection[str], task: TaskSettings) -> Ensemble:
        if not sensors:
            return Ensemble([], self._online.memory)
        usable = self._offer.usable & np.isin(self._sensors, [*sensors, CLOCK])
        self._online.set_availability(replace(self._offer, usable=usable, trusted=usable))
        self._online.reselect(task.model_copy(update=NO_BUDGET), afresh=True)
        self._online.refit_if_due()
        return self._online.ensemble


def _subsets(ensemble: Ensemble) -> Subsets:
    return [list(member.subset) for member in ensemble.members]


class _Trials:
    """Cross-validates choices of sensors and settings, all on the same folds."""

    def __init__(self, data: Dataset, settings: EngineSettings, rates: Mapping[str, float]) -> None:
        self._data, self._seed, self._rates = data, settings.seed, rates
        self._folds = list(folds(data, overlap(data, settings)))
        self._choosers = [_Chooser(data[fold.training], self._seed) for fold in self._folds]

    def splits(
        self, sensors: Callable[[_Chooser], Collection[str]], task: TaskSettings
    ) -> list[Split]:
        splits = []
        for fold, chooser in zip(self._folds, self._choosers, strict=True):
            start = time.perf_counter()
            ensemble = chooser.ensemble(sensors(chooser), task)
            fixed, seconds = FixedEnsemble(self._data, ensemble), time.perf_counter() - start
            splits.append(Split(self._data, fold.rows, _subsets(ensemble), fixed, seconds))
        return splits

    def option(self, count: int, task: TaskSettings) -> Option:
        splits = self.splits(lambda c: c.ranking[:count], task)
        answers = np.empty(len(self._data))
        for split in splits:
            answers[split.rows] = split.answers
        return Option(
            count,
            task.members,
            result(splits),
            answers,
            fmean(sum(self._rates[name] for name in c.ranking[:count]) for c in self._choosers),
            fmean(sum(m.model.size for m in split.fixed.ensemble.members) for split in splits),
            fmean(map(_latency, splits)),
        )

    def losses(
        self, kept: Sequence[str], every: Sequence[str], task: TaskSettings
    ) -> list[SensorLoss]:
        intact, losses = self.splits(lambda _: kept, task), []
        before = scored(intact, lambda split: split.answers).value
        for sensor in kept:
            at_once = before - scored(intact, partial(Split.answers_without, lost={sensor})).value
            refitted = with_spares = before - self._score({*kept} - {sensor}, task)
            if refitted > BEARABLE and len(kept) < len(every):
                with_spares = before - self._score({*every} - {sensor}, task)
            avoidable = refitted > BEARABLE and with_spares < refitted / 2
            losses.append(SensorLoss(sensor, at_once, refitted, avoidable))
        return losses

    def _score(self, sensors: Collection[str], task: TaskSettings) -> float:
        return scored(self.splits(lambda _: sensors, task), lambda split: split.answers).value


def _latency(split: Split) -> float:
    frame, times = split.data.values[split.rows[:1]], []
    for _ in range(TIMINGS):
        start = time.perf_counter()
        split.fixed.predict(frame)
        times.append(time.perf_counter() - start)
    return min(times)
