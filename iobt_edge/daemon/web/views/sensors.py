"""The page's list of sensors: worst first, filtered, and paginated."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import Any

from iobt_edge.daemon.commands.statuses import current_change
from iobt_edge.daemon.problems import PROBLEM_STATES, is_problem
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.engine import Engine
from iobt_edge.events import SensorStatus
from iobt_edge.formats.outputs import payload
from iobt_edge.protocol import State, sensor_name

PAGE_SIZE = 12
MAX_WORST = 4  # troubled sensors named in the summary
MAX_CHANNELS_TRIED = 8  # of one sensor, in search of readings to plot
WORST_FIRST = (*PROBLEM_STATES, State.SUSPECT)  # the states that a troubled sensor can be in

Json = dict[str, Any]


class SensorList:
    """The sorted list is cached until a sensor changes, since a site may have thousands."""

    def __init__(self, engine: Engine, recorder: PageRecorder, report_only: Iterable[str]) -> None:
        self._engine, self._recorder = engine, recorder
        self._report_only = set(map(sensor_name, report_only))
        self._revision: object = None
        self._statuses: dict[str, SensorStatus] = {}  # worst first, and then by name
        self._troubled: list[str] = []

    def summary(self) -> Json:
        self._refresh()
        worst = [self._describe(name) for name in self._troubled[:MAX_WORST]]
        return {"count": len(self._statuses), "troubled": len(self._troubled), "worst": worst}

    def state_of(self, name: str) -> State | None:
        self._refresh()
        return self._statuses[name].change.state if name in self._statuses else None

    def unneeded(self) -> set[str]:
        """The sensors that no task needs."""
        return set.intersection(*(set(s.unneeded) for s in self._recorder.selections.values()))

    def page(self, show: str, find: str, skip: int) -> Json:
        self._refresh()
        selections, unneeded = self._recorder.selections.values(), self.unneeded()
        used = Counter(name for s in selections for member in s.members for name in member.sensors)
        names = self._troubled if show == "troubled" else list(self._statuses)
        if show in ("used", "unneeded"):
            names = [name for name in names if name in (used if show == "used" else unneeded)]
        if find := find.casefold().replace("%", "%25").replace(".", "%2e"):
            names = [name for name in names if find in name.casefold()]
        skip = min(skip, max(len(names) - 1, 0)) // PAGE_SIZE * PAGE_SIZE
        cards, silent = [], self._engine.sensors_without_values()
        for name in names[skip : skip + PAGE_SIZE]:
            reserve = any(name in selection.reserve for selection in selections)
            role = {"members": used[name], "reserve": reserve, "unneeded": name in unneeded}
            cards.append(self._describe(name, silent) | role)
        return {"found": len(names), "skip": skip, "size": PAGE_SIZE, "cards": cards}

    def plot(self, name: str, relevance: Mapping[str, float]) -> Json | None:
        """The recent readings of a sensor's faulty channel, or else of its most relevant one."""
        if self.state_of(name) in (None, State.OFF):
            return None
        faulty, features = self._statuses[name].change.feature, self._engine.raw_features(name)
        features.sort(key=lambda f: (f == faulty, relevance.get(f, 0)), reverse=True)
        return self._recorder.readings.first_of(features[:MAX_CHANNELS_TRIED])

    def _describe(self, name: str, silent: Container[str] = ()) -> Json:
        change = current_change(status := self._statuses[name], silent)
        problem, suspect = is_problem(change), change.state is State.SUSPECT
        return payload(change) | {
            "name": name,
            "decision": status.decision,
            "problem": problem,
            "less_say": suspect and not problem and name not in self._report_only,
        }

    def _refresh(self) -> None:
        revision = self._engine.progress().sensor_revision, self._recorder.sensor_changes
        if revision != self._revision:
            statuses = sorted(self._engine.sensors(), key=_worst_first)
            self._revision, self._statuses = revision, {s.change.sensor: s for s in statuses}
            self._troubled = [s.change.sensor for s in statuses if is_problem(s.change)]


def _worst_first(status: SensorStatus) -> tuple[int, str]:
    """A sensor that is merely suspect keeps its place among the trusted."""
    change = status.change
    rank = WORST_FIRST.index(change.state) if is_problem(change) else len(WORST_FIRST)
    return rank, change.sensor
