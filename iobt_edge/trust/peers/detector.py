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
from iobt_edge.kernels.trust.errors import NEIGHBOUR_STRIDE, pick_rounds
from iobt_edge.kernels.trust.state import CONFIRMED, NO_FAULT, SUSPECTED
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import Detector, Diagnosis, Past, Renaming, Tables, Window
from iobt_edge.trust.label_evidence import Taught, TestedChannel
from iobt_edge.trust.peers import reasons
from iobt_edge.trust.peers.evidence import (
    LinearErrors,
    LinearEvidence,
    NeighbourEvidence,
    many_near,
)
from iobt_edge.trust.peers.fitting import MIN_AGE, Fitter, Models
from iobt_edge.trust.peers.neighbours import Errors, NeighbourModel
from iobt_edge.trust.peers.recent import RECENT
from iobt_edge.trust.peers.reference import Reference
from iobt_edge.trust.peers.rests import Rests
from iobt_edge.trust.peers.suspicion import Suspicion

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
        self._neighbours = NeighbourEvidence(settings, registry)
        self._linear, self._rests = LinearEvidence(settings, registry), Rests(registry)
        self._fitter = Fitter(settings, registry, self._reference, self._use, self._suspicion.use)
        self._faults = registry.by_sensor(np.zeros((), _FAULT))
        self._changed_until = 0  # in rounds
        # Those of the recent rounds, found once for all the diagnoses that follow a check.
        self._residuals: dict[NeighbourModel, Readings] = {}
        registry.on_release(self._release)

    def check(self, window: Window, pinned: Mask) -> None:
        levels = self.levels.array
        self._residuals.clear()
        if not (rounds := self._reference.take(window, faulty := levels == CONFIRMED)):
            return
        if taught := 2 * int(np.count_nonzero(window.labelled)) > len(window.labelled):
            self._suspicion.reset(~faulty)
            self._rests.reset(slice(None))
            self.unfamiliar = ()
            levels[~faulty] = NO_FAULT
            if not np.count_nonzero(faulty):
                return
        self._fitter.advance()
        if self._fitter.is_fitted:
            known = slice(self._neighbours.model.scaling.sensors)  # others wait for the next fit
            self._judge(rounds, faulty[known], pinned[known], taught)

    def diagnose(self, sensor: int) -> Diagnosis:
        recent, sound = self._reference.recent(RECENT), self._sound()
        if (column := self._rests.overdue(sensor)) is not None:
            return reasons.resting(column, recent, self.registry.features)
        confirmed, model = self.levels.array[sensor] == CONFIRMED, self._linear.model
        if confirmed and self._faults.array["linear"][sensor]:
            scores = model.scaling.z_scores(recent.values)
            residuals = model.residuals(scores, sound[model.scaling.owners] & ~np.isnan(scores[-1]))
            return reasons.diagnose(sensor, recent, residuals, model, self.registry.features)
        neighbours = self._neighbours.model if confirmed else self._suspicion.model
        if neighbours not in self._residuals:
            self._residuals[neighbours] = neighbours.errors(recent.values, sound).residuals
        residuals = self._residuals[neighbours]
        return reasons.diagnose(sensor, recent, residuals, neighbours, self.registry.features)

    def teach(self, frames: Taught) -> None:
        self._fitter.teach(frames)

    def exclude(self, sensor: int, since: int) -> None:
        self._reference.exclude(sensor, since)

    def accept(self, sensor: int) -> None:
        self._take_as_normal(sensor)
        self._suspicion.reset(sensor)
        self._rests.reset(self.registry.columns_of(sensor))

    def forget(self, sensor: int) -> None:
        self.accept(sensor)
        if self._fitter.is_fitted:
            self._neighbours.restart(sensor)
        self._reference.exclude(sensor, MIN_SEQ)
        self._fitter.discard()

    def inherit(self, renaming: Renaming) -> None:
        self._reference.inherit(renaming)
        self._neighbours.inherit(renaming)
        if self.levels.array[renaming.new] != CONFIRMED:
            self._faults.array[renaming.new] = self._faults.array[renaming.old]
        self._fitter.discard()

    def past(self) -> Past:
        return self._reference.past()

    def import_past(self, past: Past) -> bool:
        self._shift_rounds(added := self._reference.import_past(past))
        return added > 0

    def drop_imported_past(self) -> None:
        self._shift_rounds(-self._reference.drop_imported_past())

    def channels_to_test(self, column: int) -> list[TestedChannel]:
        if not self._fitter.is_fitted and not self._fit_now():
            return []
        return reasons.tested_channels(column, self._linear.model)

    def expected(self, row: Readings) -> Readings:
        expected = np.full_like(row, np.nan)
        if self._fitter.is_fitted and len(row) == len(self.registry.features):
            model, scaling = self._neighbours.model, self._neighbours.model.scaling
            scores = model.expected(row[None], self._sound())[0]
            expected[scaling.columns] = scaling.centres + scaling.deviations * scores
        return expected

    def checkability(self) -> list[Checkability]:
        """Nothing, if so few sensors are compared that one of them counts as many."""
        if not self._fit_now() or MANY * len(set(self._neighbours.model.scaling.owners)) < 1:
            return []
        return reasons.checkability(self._neighbours, self._linear, self.registry)

    def arrays(self) -> Tables:
        return {**self._reference.arrays(), "sensors/faults": self._faults.array}

    def _shift_rounds(self, rounds: int) -> None:
        """The reference has changed, and its count of rounds has jumped by so many."""
        found = self._faults.array["found"]
        found[found > 0] = (found[found > 0] + rounds).clip(min=1)
        self._changed_until += rounds
        self._fitter.discard()

    def _fit_now(self) -> bool:
        """Complete any fit that is due. Says whether there are models."""
        self._fitter.advance()
        self._fitter.finish()
        return self._fitter.is_fitted

    def _use(self, models: Models) -> None:
        self._neighbours.use(models.neighbours, models.held_out, models.margin)
        self._linear.use(models.linear, models.margin)
        self._rests.use(models.linear)
        self.closest_peers = models.closest_peers

    def _judge(self, rounds: int, faulty: Mask, pinned: Mask, taught: bool) -> None:
        """Weigh the new rounds. Kernels follow the errors; the rest runs only if one is high."""
        span, sound = self._reference.recent(max(LinearEvidence.SPAN + 1, rounds)), ~faulty
        values = np.empty((-(-rounds // NEIGHBOUR_STRIDE), span.values.shape[1]), np.float32)
        wanted = np.empty((len(values), len(faulty)), np.bool_)
        pick_rounds(span.values, span.reported, span.labelled, rounds, faulty, values, wanted)
        errors = self._neighbours.model.errors(values, sound, wanted)
        latest = self._neighbours.add(errors, NEIGHBOUR_STRIDE, faulty)

        self._linear.follow(linear := self._linear.measure(span, faulty), rounds)
        any_overdue = self._rests.add(span.values, linear.sizes, rounds)
        if np.count_nonzero(faulty):
            self._release_agreeing(latest, linear, may_expire=not taught)
        if taught:
            return

        if self._suspicion.model is not self._neighbours.model:
            errors = self._suspicion.model.errors(values, sound, wanted)
        any_high = self._suspicion.add(errors.by_sensor, NEIGHBOUR_STRIDE)
        if self._neighbours.any_past_bar or linear.any_past_bar:
            self._confirm(latest, linear, errors, pinned)
        if any_high or any_overdue or self.unfamiliar or np.count_nonzero(self.levels.array):
            self._suspect(pinned, present=~np.isnan(latest))

    def _sound(self) -> Mask:
        return np.asarray(self.levels.array[: self._neighbours.model.scaling.sensors] != CONFIRMED)

    def _release_agreeing(self, latest: Reals, linear: LinearErrors, may_expire: bool) -> None:
        levels, faults = self.levels.array, self._faults.array
        scaling = self._neighbours.model.scaling
        for sensor in np.flatnonzero(levels[: len(latest)] == CONFIRMED).tolist():
            fault = faults[sensor]
            fault["found"] = fault["found"] or self._reference.rounds  # if that was not saved
            if np.isnan(latest[sensor]) and scaling.measured[scaling.owners == sensor].any():
                continue
            mean = self._neighbours.ratios[sensor]
            fault["peak"] = max(fault["peak"], mean)
            if fault["linear"]:
                agrees = (
                    self._linear.model.scaling.worst_by_sensor(linear.ratios)[sensor] < UNDER_BAR
                )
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

    def _confirm(self, latest: Reals, linear: LinearErrors, errors: Errors, pinned: Mask) -> None:
        """`latest` is each sensor's neighbour error since the last check, in bars. `errors` are
        those of suspicion's model, by which the taught frames may explain a sensor's readings."""
        sound, ratios, present = self._sound(), self._neighbours.ratios, ~np.isnan(latest)
        linear_off = sound[self._linear.model.scaling.owners] & (linear.ratios > 1)
        if not len(large := np.flatnonzero(sound & (ratios > 1))) and not linear_off.any():
            return
        explained = pinned
        if self._suspicion.model is not self._neighbours.model:
            explained = pinned | self._suspicion.explains(errors.by_sensor)
        room = MANY * present.sum() - (~sound & present).sum()
        many_off = np.count_nonzero(sound & (np.fmax(ratios, latest) > 1)) > room
        if len(large):
            site_changed = self._reference.rounds < self._changed_until or len(large) > room
            site_changed |= many_near(ratios[sound & (ratios <= 1)], present.sum())
            if many_off and not site_changed:  # the next checks will tell
                return
            abrupt = self._neighbours.abrupt(self._reference.recent(RECENT), sound)
            blamed = large[(abrupt & ~explained)[large] & (not site_changed)].tolist()
            self._neighbours.accept(np.setdiff1d(large, blamed).astype(np.int64))
        elif not (many_off or self.unfamiliar):
            blamed = self._linear.isolate(self._reference.recent(RECENT), linear.peers, room)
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
        if self._fitter.is_fitted:
            self._neighbours.accept(sensor)
            recent = self._reference.recent(LinearEvidence.SPAN)
            self._linear.accept(sensor, self._linear.measure(recent, ~self._sound()))
        self._faults.reset(sensor)
        self.levels.reset(sensor)

    def _has_expired(self, sensor: int, found: int) -> bool:
        lasted, age_then = self._reference.rounds - found, min(found, self._reference.age)
        if lasted < max(age_then * MAX_FAMILIAR_FAULT_SHARE, MIN_AGE):
            return False
        if lasted >= age_then * MAX_FAULT_SHARE:
            return True
        return self._neighbours.is_in_past_range(sensor, self._reference.recent(RECENT))

    def _release(self, released: Released) -> None:
        self._fitter.release(released)
        self.unfamiliar = tuple(s for s in self.unfamiliar if s not in released.sensors)
