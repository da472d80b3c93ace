"""Decides when the detector's models are fitted, and fits them.

Fits run between frames. A wide site's would take long enough to delay one, so it is done in steps,
one at each check, while the old models stay in use. No step depends on a clock, so replays agree.
"""

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from iobt_edge.features.registry import NONE, FeatureRegistry, Released
from iobt_edge.kernels import Indices
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.label_evidence import Taught
from iobt_edge.trust.peers.linear import LinearModel
from iobt_edge.trust.peers.neighbours import Errors, NeighbourModel
from iobt_edge.trust.peers.reasons import closest_peers
from iobt_edge.trust.peers.reference import Reference, Sample
from iobt_edge.trust.peers.suspicion import Baseline, Classes

MIN_AGE = 192  # rounds before there is a past to compare with
MIN_TAUGHT = 128  # labelled frames; with fewer, suspicion goes by the unlabelled past
YOUTH = 512  # rounds: at this age, when records rest on little, the margin is doubled
REFIT_GROWTH = 1 / 4  # of the site's age, between fits
HELD_OUT_GAP = 1 / 16  # of the sample on each side of a held-out frame, that may not predict it
# These keep a step to a few tens of milliseconds.
MAX_CHANNELS_AT_ONCE = 256  # compared by neighbours; a site with more is fitted in steps
SENSORS_PER_STEP = 256  # a cross-validation takes a step for each so many


# A fit yields after each of its steps, and says whether the next should wait for another check.
Steps = Iterator[bool]


class Models(NamedTuple):
    neighbours: NeighbourModel
    held_out: Errors  # the neighbour model's
    linear: LinearModel
    margin: float  # by which errors must pass their records
    closest_peers: Mapping[int, Sequence[int]]


class Fitter:
    """It passes new models to `use`, and a new baseline for suspicion to `use_baseline`."""

    def __init__(
        self,
        settings: EngineSettings,
        registry: FeatureRegistry,
        reference: Reference,
        use: Callable[[Models], None],
        use_baseline: Callable[[Baseline], None],
    ) -> None:
        self._registry, self._reference = registry, reference
        self._use, self._use_baseline = use, use_baseline
        self._margin, self._next_fit = settings.quarantine_margin, MIN_AGE  # the latter in rounds
        self._models: Models | None = None
        self._baseline: Baseline | None = None
        self._steps: Steps | None = None  # of the fit in progress
        self._awaited = np.empty(0, np.int64)  # dormant columns with an imported past
        self._taught: tuple[Sample, Indices] | None = None  # with each frame's class
        self._taught_is_new = False
        # For the baseline of the taught frames: the registry's revision, and its number of sensors.
        self._baseline_made_for: tuple[int, int] | None = None

    @property
    def is_fitted(self) -> bool:
        return self._models is not None

    def teach(self, frames: Taught) -> None:
        self._taught, self._taught_is_new, self._baseline_made_for = None, True, None
        if len(frames.seqs) >= MIN_TAUGHT:
            columns = np.flatnonzero(self._registry.parents[: frames.values.shape[1]] == NONE)
            spacing = float(np.median(np.diff(frames.seqs)).clip(min=1))
            values = np.ascontiguousarray(frames.values.T[columns], np.float32)
            # The number of sensors is set at each fit, to that of the other models.
            self._taught = Sample(columns, values, spacing, sensors=0), frames.classes

    def advance(self) -> None:
        """Go on with a fit, if one is in progress or due."""
        if not self._steps and self._reference.rounds >= MIN_AGE:
            woken = len(self._awaited) and not self._registry.dormant[self._awaited].all()
            if not self._models or woken or self._reference.rounds >= self._next_fit:
                self._steps = self._fit_models()
            elif self._taught_is_new:
                self._steps = self._fit_baseline(self._models)
        if self._steps and not any(self._steps):
            self._steps = None

    def finish(self) -> None:
        """Complete any fit in progress."""
        while self._steps:
            self.advance()

    def discard(self) -> None:
        """The models no longer hold."""
        self._models = self._steps = None

    def release(self, released: Released) -> None:
        self.finish()  # to start again instead might never end, if sensors come and go
        if self._taught:
            sample, _ = self._taught
            sample.values[np.isin(sample.columns, released.columns)] = np.nan
        if self._models and self._baseline:
            models = self._models.neighbours, self._models.linear, self._baseline.model
            if any(np.isin(model.scaling.columns, released.columns).any() for model in models):
                self.discard()

    def _fit_models(self) -> Steps:
        reference, registry, sample = self._reference, self._registry, self._reference.sample()
        self._next_fit = reference.rounds + int(reference.age * REFIT_GROWTH)
        margin = self._margin * (1 + YOUTH / reference.age)
        dormant = registry.dormant[sample.columns]
        self._awaited = sample.columns[dormant][~np.isnan(sample.values[dormant]).all(axis=1)]
        neighbours = NeighbourModel(sample, registry)
        yield (is_wide := _is_wide(neighbours))
        linear = LinearModel(sample, registry)
        del sample
        yield is_wide
        held_out = yield from _cross_validate(neighbours, HELD_OUT_GAP)
        models = Models(neighbours, held_out, linear, margin, closest_peers(linear))
        yield from self._fit_baseline(models)
        self._models = models
        self._use(models)

    def _fit_baseline(self, models: Models) -> Steps:
        """From the taught frames if they are enough, or else from the unlabelled past."""
        taught, sensors = self._taught, models.neighbours.scaling.sensors
        self._taught_is_new = False
        if not taught:
            baseline = Baseline(models.neighbours, models.held_out.by_sensor, None)
        elif self._baseline_made_for == (made_for := (self._registry.revision, sensors)):
            return
        else:
            sample, codes = taught
            model = NeighbourModel(sample._replace(sensors=sensors), self._registry)
            yield _is_wide(model)
            held_out = yield from _cross_validate(model, HELD_OUT_GAP)
            one_out = yield from _cross_validate(model, gap=0)
            classes = Classes(codes[model.tested], one_out.by_sensor)
            baseline = Baseline(model, held_out.by_sensor, classes)
            self._baseline_made_for = made_for if taught is self._taught else None
        self._baseline = baseline
        self._use_baseline(baseline)


def _cross_validate(model: NeighbourModel, gap: float) -> Generator[bool, None, Errors]:
    """Steps that return the errors of the model's tested frames."""
    steps, pieces = math.ceil(len(set(model.scaling.owners)) / SENSORS_PER_STEP), []
    for places in np.array_split(model.tested, max(steps, 1)):
        pieces.append(model.past_errors(places, gap))
        yield _is_wide(model)
    return Errors(*map(np.concatenate, zip(*pieces, strict=True)))


def _is_wide(model: NeighbourModel) -> bool:
    return len(model.scaling.columns) > MAX_CHANNELS_AT_ONCE
