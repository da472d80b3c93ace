"""Checks each sensor against what the others lead us to expect.

A sensor is *suspect* while its errors are unlike those of the labelled frames (suspicion.py). Its
fault is *confirmed* when its error jumps beyond anything in the site's past (evidence.py). When
over a third of the sensors are off at once, the site has changed, and nobody is blamed.
"""

import numpy as np

from iobt_edge.events import Checkability
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.journal import MIN_SEQ
from iobt_edge.kernels import Mask, Readings, Reals
from iobt_edge.kernels.trust.state import CONFIRMED, NO_FAULT, SUSPECTED
from iobt_edge.protocol import split_feature
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import Arrays, Detector, Diagnosis, Past, Renaming, Window
from iobt_edge.trust.label_evidence import Taught, TestedChannel
from iobt_edge.trust.peers import reasons
from iobt_edge.trust.peers.evidence import LinearEvidence, NeighbourEvidence, many_near
from iobt_edge.trust.peers.linear import LinearModel
from iobt_edge.trust.peers.neighbours import Errors, NeighbourModel
from iobt_edge.trust.peers.reference import RECENT, Reference, Sample
from iobt_edge.trust.peers.rests import Rests
from iobt_edge.trust.peers.scaling import Scaling
from iobt_edge.trust.peers.suspicion import Suspicion

MIN_AGE = 192  # rounds before there is a past to compare with
MIN_TAUGHT = 128  # labelled frames; with fewer, suspicion goes by the unlabelled past
YOUTH = 512  # rounds: at this age, when records rest on little, the margin is doubled
REFIT_GROWTH = 1 / 4  # of the site's age, between fits
NEIGHBOUR_STRIDE = 4  # rounds between nearest-neighbour searches
DEFAULT_TOLERANCE = 0.7  # deviations
MANY = 1 / 3  # of the sensors: if more are off at once, the site has changed
# A confirmed fault ends when, in two checks in a row, its error is under the bar by a little or
# under its peak by a lot.
AGREEING_CHECKS, UNDER_BAR, UNDER_PEAK = 2, 0.8, 1 / 3
# After this share of the site's age, a fault may be the new normal, so it is only a suspicion.
# That comes sooner if its readings are like its own past ones, as after a recalibration.
MAX_FAULT_SHARE, MAX_FAMILIAR_FAULT_SHARE = 1 / 2, 1 / 8

_FAULT = np.dtype(
    [("linear", np.bool_), ("peak", np.float64), ("agreeing", np.int64), ("found", np.int64)]
)


class PeerDetector(Detector):
    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        super().__init__(settings, registry)
        self._reference, self._suspicion = Reference(settings, registry), Suspicion(registry)
        self._neighbours = NeighbourEvidence(registry, self._tolerances)
        self._linear = LinearEvidence(registry, self._tolerances)
        self._rests = Rests(registry)
        self._faults = registry.by_sensor(np.zeros((), _FAULT))
        self._taught: Taught | None = None
        self._taught_is_new = self._fitted = False
        self._next_fit, self._changed_until = MIN_AGE, 0  # in rounds
        self._awaited = np.empty(0, np.int64)  # dormant columns with an imported past
        registry.on_release(self._release)

    def check(self, window: Window, pinned: Mask) -> None:
        levels = self.levels.array
        if not (rounds := self._reference.take(window, levels == CONFIRMED)):
            return
        if taught := window.labelled.mean() > 0.5:
            self._suspicion.reset(levels != CONFIRMED)
            self._rests.reset(slice(None))
            levels[levels == SUSPECTED], self.unfamiliar = NO_FAULT, ()
            if not levels.any():
                return
        if not self._fit():
            return
        known = slice(self._neighbours.model.scaling.sensors)  # later ones wait for the next fit
        levels, pinned, recent = levels[known], pinned[known], self._reference.recent(rounds)
        faulty = levels == CONFIRMED
        errors = self._errors(self._neighbours.model, recent, ~faulty)
        latest = self._neighbours.add(errors.by_channel, NEIGHBOUR_STRIDE, faulty)
        linear, peers = self._measure_linear(rounds, faulty)
        self._release_agreeing(latest, linear, may_expire=not taught)
        if taught:
            return

        model = self._suspicion.model
        if model and model is not self._neighbours.model:
            errors = self._errors(model, recent, ~faulty)
        self._suspicion.add(errors.by_sensor, NEIGHBOUR_STRIDE)
        explained = pinned | (
            self._suspicion.explains(errors.by_sensor) & (model is not self._neighbours.model)
        )
        self._confirm(latest, linear, peers, explained)
        self._suspect(pinned, present=~np.isnan(latest))

    def diagnose(self, sensor: int) -> Diagnosis:
        recent, sound = self._reference.recent(RECENT), self._sound()
        if (column := self._rests.overdue(sensor)) is not None:
            return reasons.resting(column, recent, self.registry.features)
        if self.levels.array[sensor] == CONFIRMED and self._faults.array["linear"][sensor]:
            scaling = self._linear.model.scaling
            peers = sound[scaling.owners] & ~np.isnan(scaling.z_scores(recent.values[-1:])[0])
            residuals = self._linear.model.residuals(recent.values, peers)
        else:
            confirmed = self.levels.array[sensor] == CONFIRMED or not self._suspicion.model
            model = self._neighbours.model if confirmed else self._suspicion.model
            assert model
            scaling = model.scaling
            residuals = (
                scaling.z_scores(recent.values) - model.expected(recent.values, sound)
            ).astype(float)
        return reasons.diagnose(sensor, recent, residuals, scaling, self.registry.features)

    def teach(self, frames: Taught) -> None:
        self._taught, self._taught_is_new = frames, True

    def exclude(self, sensor: int, since: int) -> None:
        self._reference.exclude(sensor, since)

    def accept(self, sensor: int) -> None:
        self._take_as_normal(sensor)
        self._suspicion.reset(sensor)
        self._rests.reset(self.registry.columns_of(sensor))

    def forget(self, sensor: int) -> None:
        self.accept(sensor)
        if self._fitted:
            self._neighbours.restart(sensor)
        self._reference.exclude(sensor, MIN_SEQ)
        self._fitted = False

    def inherit(self, renaming: Renaming) -> None:
        self._reference.inherit(renaming)
        self._neighbours.inherit(renaming)
        if self.levels.array[renaming.new] != CONFIRMED:
            self._faults.array[renaming.new] = self._faults.array[renaming.old]
        self._fitted = False

    def past(self) -> Past:
        return self._reference.past()

    def import_past(self, past: Past) -> bool:
        self._shift_rounds(added := self._reference.import_past(past))
        return added > 0

    def drop_imported_past(self) -> None:
        self._shift_rounds(-self._reference.drop_imported_past())

    def channels_to_test(self, column: int) -> list[TestedChannel]:
        if not self._fit():
            return []
        return reasons.tested_channels(column, self._linear.model.scaling)

    def expected(self, row: Readings) -> Readings:
        expected = np.full_like(row, np.nan)
        if self._fitted and len(row) == len(self.registry.features):
            model, scaling = self._neighbours.model, self._neighbours.model.scaling
            scores = model.expected(row[None], self._sound())[0]
            expected[scaling.columns] = scaling.centres + scaling.deviations * scores
        return expected

    def checkability(self) -> list[Checkability]:
        """Nothing, if so few sensors are compared that one of them counts as many."""
        if not self._fit() or MANY * len(set(self._neighbours.model.scaling.owners)) < 1:
            return []
        return reasons.checkability(self._neighbours, self._linear, self.registry)

    def arrays(self) -> Arrays:
        return {**self._reference.arrays(), "sensors/faults": self._faults.array}

    def _shift_rounds(self, rounds: int) -> None:
        """The reference has changed, and its count of rounds has jumped by so many."""
        found = self._faults.array["found"]
        found[found > 0] = (found[found > 0] + rounds).clip(min=1)
        self._changed_until += rounds
        self._fitted = False

    def _fit(self) -> bool:
        """Fit the models if that is due. Says whether there are any."""
        reference, registry = self._reference, self.registry
        if reference.rounds < MIN_AGE:
            return False
        woken = not registry.dormant[self._awaited].all()
        if refit := not self._fitted or woken or reference.rounds >= self._next_fit:
            self._next_fit = reference.rounds + int(reference.age * REFIT_GROWTH)
            margin = self.settings.quarantine_margin * (1 + YOUTH / reference.age)
            self._neighbours.use(NeighbourModel(sample := reference.sample(), registry), margin)
            self._linear.use(LinearModel(sample, registry), margin)
            self._rests.use(self._linear.model)
            self.closest_peers = reasons.closest_peers(self._linear.model.scaling)
            self._awaited = np.flatnonzero(registry.dormant & ~np.isnan(sample.values).all(axis=0))
            self._fitted = True
        if refit or self._taught_is_new:
            if self._taught and len(self._taught.seqs) >= MIN_TAUGHT:
                self._suspicion.use(self._model_of(self._taught), self._taught.classes)
            else:
                self._suspicion.use(self._neighbours.model, None)
            self._taught_is_new = False
        return True

    def _model_of(self, frames: Taught) -> NeighbourModel:
        values = np.full((len(frames.seqs), len(self.registry.features)), np.nan, np.float32)
        values[:, : frames.values.shape[1]] = frames.values[:, : values.shape[1]]
        spacing = float(np.median(np.diff(frames.seqs)).clip(min=1))
        sensors = self._neighbours.model.scaling.sensors
        return NeighbourModel(Sample(values, spacing, sensors), self.registry)

    def _errors(self, model: NeighbourModel, recent: Window, peers: Mask) -> Errors:
        rows = slice((len(recent.seqs) - 1) % NEIGHBOUR_STRIDE, None, NEIGHBOUR_STRIDE)
        errors = model.errors(recent.values[rows], peers)
        current = recent.reported[:, : len(peers)].any(axis=0) & ~recent.labelled[rows, None]
        errors.by_sensor[ignored := peers & ~current] = np.nan
        errors.by_channel[ignored[:, model.scaling.owners]] = np.nan
        return errors

    def _sound(self) -> Mask:
        return np.asarray(self.levels.array[: self._neighbours.model.scaling.sensors] != CONFIRMED)

    def _linear_peers(self, recent: Window, faulty: Mask) -> Mask:
        scaling = self._linear.model.scaling
        missing = np.isnan(recent.values[-LinearEvidence.SPAN :, scaling.columns]).mean(axis=0)
        return np.asarray(~faulty[scaling.owners] & (missing < 0.25))

    def _measure_linear(self, rounds: int, faulty: Mask) -> tuple[Reals, Mask]:
        """Each sensor's worst linear error, in bars; and the channels that served as predictors."""
        recent, scaling = self._reference.recent(LinearEvidence.SPAN), self._linear.model.scaling
        errors, ratios = self._linear.measure(recent, peers := self._linear_peers(recent, faulty))
        self._linear.follow(errors, rounds, peers)
        self._rests.add(self._reference.recent(LinearEvidence.SPAN + 1), errors, rounds)
        return scaling.worst_by_sensor(ratios), peers

    def _release_agreeing(self, latest: Reals, linear: Reals, may_expire: bool) -> None:
        levels, faults = self.levels.array, self._faults.array
        scaling = self._neighbours.model.scaling
        for sensor in np.flatnonzero(levels[: len(latest)] == CONFIRMED).tolist():
            fault = faults[sensor]
            fault["found"] = fault["found"] or self._reference.rounds  # if that was not saved
            if np.isnan(latest[sensor]) and scaling.measured[scaling.owners == sensor].any():
                continue
            mean = self._neighbours.ratios()[sensor]
            fault["peak"] = max(fault["peak"], mean)
            if fault["linear"]:
                agrees = linear[sensor] < UNDER_BAR
            else:  # or it can no longer be checked
                agrees = mean < UNDER_BAR or not latest[sensor] >= UNDER_PEAK * fault["peak"]
            fault["agreeing"] = (fault["agreeing"] + 1) * agrees
            if fault["agreeing"] >= AGREEING_CHECKS:
                levels[sensor] = NO_FAULT
                self._neighbours.restart(sensor, np.nan_to_num(latest[sensor]))
                self._suspicion.reset(sensor)
                faults[sensor] = 0
            elif may_expire and self._has_expired(sensor, fault["found"]):
                self._take_as_normal(sensor)

    def _confirm(self, latest: Reals, linear: Reals, peers: Mask, explained: Mask) -> None:
        """`latest` and `linear` are each sensor's errors since the last check, in bars."""
        sound, ratios, present = self._sound(), self._neighbours.ratios(), ~np.isnan(latest)
        room = MANY * present.sum() - (~sound & present).sum()
        many_off = np.count_nonzero(sound & (np.fmax(ratios, latest) > 1)) > room
        if len(large := np.flatnonzero(sound & (ratios > 1))):
            site_changed = self._reference.rounds < self._changed_until or len(large) > room
            site_changed |= many_near(ratios[sound & (ratios <= 1)], present.sum())
            if many_off and not site_changed:  # the next checks will tell
                return
            abrupt = self._neighbours.abrupt(self._reference.recent(RECENT), sound)
            blamed = large[(abrupt & ~explained)[large] & (not site_changed)].tolist()
            self._neighbours.accept(np.setdiff1d(large, blamed).astype(np.int64))
        elif (sound & (linear > 1)).any() and not (many_off or self.unfamiliar):
            blamed = self._linear.isolate(self._reference.recent(RECENT), peers, room)
            blamed = [sensor for sensor in blamed if not explained[sensor]]
        else:
            return
        self.levels.array[blamed] = CONFIRMED
        self._faults.array[blamed] = not len(large), 0, 0, self._reference.rounds

    def _suspect(self, pinned: Mask, present: Mask) -> None:
        levels = self.levels.array[: len(present)]
        judged = present & (levels != CONFIRMED)
        unusual = self._suspicion.unusual() & judged
        enough = (MANY / 2 if self.unfamiliar else MANY) * present.sum()
        many = unusual.sum() > max(enough, 1)
        if not many:
            self.unfamiliar = ()
        elif not self.unfamiliar:
            self.unfamiliar = tuple(np.flatnonzero(unusual).tolist())
            # A jump just before or after this is part of the change.
            self._changed_until = self._reference.rounds + RECENT
            since = self._reference.rounds - self._faults.array["found"][: len(levels)]
            for sensor in np.flatnonzero((levels == CONFIRMED) & (since <= RECENT)).tolist():
                self.accept(sensor)
        suspects = self._suspicion.suspects(levels == SUSPECTED, judged) | self._rests.suspects()
        suspects &= ~pinned
        if self.unfamiliar:
            suspects &= levels == SUSPECTED
        levels[judged] = np.where(suspects, SUSPECTED, NO_FAULT)[judged]

    def _take_as_normal(self, sensor: int) -> None:
        """End its fault, and raise its bars past its present errors. It may still be suspect."""
        if self._fitted:
            self._neighbours.accept(sensor)
            scaling, recent = self._linear.model.scaling, self._reference.recent(RECENT)
            errors = self._linear.measure(recent, self._linear_peers(recent, ~self._sound()))[0]
            self._linear.accept(errors, scaling.owners == sensor)
        self._faults.reset(sensor)
        self.levels.reset(sensor)

    def _has_expired(self, sensor: int, found: int) -> bool:
        lasted, age_then = self._reference.rounds - found, min(found, self._reference.age)
        if lasted < max(age_then * MAX_FAMILIAR_FAULT_SHARE, MIN_AGE):
            return False
        return lasted >= age_then * MAX_FAULT_SHARE or self._is_in_past_range(sensor)

    def _is_in_past_range(self, sensor: int) -> bool:
        """Whether each of its recent readings is, give or take its tolerance."""
        scaling = self._neighbours.model.scaling
        its = scaling.owners == sensor
        recent = scaling.z_scores(self._reference.recent(RECENT).values)[:, its]
        past, slack = scaling.past[:, its], self._tolerances(scaling)[its]
        lowest, highest = np.fmin.reduce(past) - slack, np.fmax.reduce(past) + slack
        return not ((recent < lowest) | (recent > highest)).any()

    def _tolerances(self, scaling: Scaling) -> Reals:
        features = map(self.registry.features.__getitem__, scaling.columns.tolist())
        given = [self.settings.tolerance_of(*split_feature(feature)) for feature in features]
        tolerances = np.array(given, float) / scaling.deviations
        return np.where(np.isnan(tolerances), DEFAULT_TOLERANCE, tolerances)

    def _release(self, released: Released) -> None:
        if self._taught is not None:
            self._taught.values[:, released.among(self._taught.values.shape[1])] = np.nan
        if self._fitted:
            models = self._neighbours.model, self._linear.model, self._suspicion.model
            used = np.concatenate([model.scaling.columns for model in models if model])
            self._fitted = not np.isin(used, released.columns).any()
        self.unfamiliar = tuple(s for s in self.unfamiliar if s not in released.sensors)
