"""The page's list of sensors: filtered, paginated, and in an order that holds still."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import chain, islice, zip_longest
from urllib.parse import unquote

import numpy as np

from iobt_edge.daemon.commands.statuses import current_change
from iobt_edge.daemon.problems import PROBLEM_STATES, is_problem
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.views.view import Filter, Json, PageView, unix_offset
from iobt_edge.engine import Engine
from iobt_edge.events import SensorStatus
from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.formats.outputs import payload
from iobt_edge.protocol import State, sensor_name

PAGE_SIZE = 12
MAX_WORST = 3  # troubled sensors that the summary describes
MAX_LISTINGS = 32  # orders that are remembered: two for each viewer that there can be
WORST_FIRST = (*PROBLEM_STATES, State.SUSPECT)  # the states that a troubled sensor can be in
SEPARATORS = re.compile(r"[\s_\-./:]+")


class SensorList:
    """The statuses are cached until a sensor changes, since a site may have thousands."""

    def __init__(
        self,
        engine: Engine,
        recorder: PageRecorder,
        report_only: Iterable[str],
        last_report: Callable[[str], float | None],
    ) -> None:
        """`last_report` gives the engine's time at which a sensor was last heard in this run."""
        self._engine, self._recorder, self._last_report = engine, recorder, last_report
        self._report_only = set(map(sensor_name, report_only))
        self._revision: object = None
        self._statuses: dict[str, SensorStatus] = {}  # worst first, and then by name
        self._troubled: list[str] = []
        self._listings: dict[object, list[str]] = {}  # least recently shown first

    def summary(self) -> Json:
        """`reporting` counts those that have a current reading, and so are being checked."""
        self._refresh()
        silent = self._engine.sensors_without_values()
        on = [name for name in self._statuses if self._state(name) is not State.OFF]
        return {
            "count": len(on),
            "reporting": sum(self._is_reporting(name, silent) for name in on),
            "troubled": len(self._troubled),
            "worst": [self._describe(name, silent) for name in self._troubled[:MAX_WORST]],
        }

    def state_of(self, name: str) -> State | None:
        self._refresh()
        return self._state(name) if name in self._statuses else None

    def unneeded(self) -> set[str]:
        """The sensors that no task needs."""
        return set.intersection(*(set(s.unneeded) for s in self._recorder.selections.values()))

    def page(self, view: PageView) -> tuple[int, int, tuple[str, ...]]:
        """How many sensors the view lists, how many of them it skips, and those that it shows.

        A listing begins with the worst. After that each sensor keeps its place, whatever becomes
        of it, so that no card moves from under a finger. Any that joins the list goes last.
        """
        self._refresh()
        key = view.listing, view.show, view.find
        listed = [name for name in self._listings.pop(key, []) if name in self._statuses]
        known, words = set(listed), SEPARATORS.split(view.find.casefold())
        listed += [n for n in self._filtered(view.show) if n not in known and _matches(n, words)]
        self._listings[key] = listed
        if len(self._listings) > MAX_LISTINGS:
            del self._listings[next(iter(self._listings))]
        skip = min(view.skip, max(len(listed) - 1, 0)) // PAGE_SIZE * PAGE_SIZE
        return len(listed), skip, tuple(listed[skip : skip + PAGE_SIZE])

    def cards(self, found: int, skip: int, names: Sequence[str]) -> Json:
        self._refresh()
        selections, unneeded = self._recorder.selections.values(), self.unneeded()
        used, silent, cards = self._used(), self._engine.sensors_without_values(), []
        for name in filter(self._statuses.__contains__, names):
            reserve = any(name in selection.reserve for selection in selections)
            role = {"members": used[name], "reserve": reserve, "unneeded": name in unneeded}
            cards.append(self._describe(name, silent) | role | {"features": self._features(name)})
        return {"found": found, "skip": skip, "size": PAGE_SIZE, "cards": cards}

    def plotted(self, names: Iterable[str], task: str, chosen: Container[str]) -> tuple[str, ...]:
        """A feature of each sensor: the chosen one, or the faulty one, or the most relevant."""
        relevance, features = self._recorder.selections[task].relevance, list[str]()
        for name in names:
            faulty = self._statuses[name].change.feature
            ranks = {
                feature: (feature in chosen, feature == faulty, relevance.get(feature, 0))
                for feature in self._features(name)
            }
            features += [max(ranks, key=ranks.__getitem__)] if ranks else []
        return tuple(features)

    def readings(self, features: Sequence[str]) -> list[Json]:
        """The latest value of each, and when its sensor last reported."""
        values, past = np.full(len(features), np.nan, np.float32), self._engine.past
        if recent := past.recent():
            values = past.read(np.array(recent[-1:])).in_columns(features)[0]
        offset, readings = unix_offset(), []
        for feature, value in zip(features, values, strict=True):
            sensor = feature.partition(".")[0]
            heard = self._last_report(unquote(sensor))
            reported = None if heard is None else round(heard + offset, 1)
            readings.append(
                {"sensor": sensor, "feature": feature, "value": value, "reported": reported}
            )
        return readings

    def telling_features(self, task: str, limit: int) -> list[str]:
        """Features that tell the site's states apart, of sensors that are sound.

        Up to half are the task's most relevant. The rest are taken from each sensor in turn.
        """
        self._refresh()
        sound = self._statuses.keys() - self._troubled
        by_sensor = [self._features(name) for name in sorted(sound)]
        raw = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*by_sensor))))
        relevance = self._recorder.selections[task].relevance
        known = {*raw, *relevance}
        relevant = (
            feature
            for feature in relevance
            if feature.partition(".")[0] in sound and not is_from_time(feature, known)
        )
        return [*islice(dict.fromkeys([*islice(relevant, limit // 2), *raw]), limit)]

    def _filtered(self, show: Filter) -> Iterable[str]:
        unfamiliar = self._recorder.unfamiliar
        groups: dict[Filter, Callable[[], Container[str]]] = {
            "all": lambda: self._statuses,
            "troubled": lambda: set(self._troubled),
            "used": self._used,
            "unneeded": self.unneeded,
            "unfamiliar": lambda: unfamiliar.sensors if unfamiliar else (),
        }
        return filter(groups[show]().__contains__, self._statuses)

    def _used(self) -> Counter[str]:
        """By sensor, the members that use it."""
        selections = self._recorder.selections.values()
        return Counter(name for s in selections for member in s.members for name in member.sensors)

    def _state(self, name: str) -> State:
        return self._statuses[name].change.state

    def _features(self, name: str) -> list[str]:
        return [] if self._state(name) is State.OFF else self._engine.raw_features(name)

    def _is_reporting(self, name: str, silent: Container[str]) -> bool:
        """A value that is held through an outage or a restart is no sign of life."""
        has_value = name not in silent and not self._recorder.outage
        return has_value and self._last_report(unquote(name)) is not None

    def _describe(self, name: str, silent: Container[str]) -> Json:
        change = current_change(status := self._statuses[name], silent)
        problem, suspect = is_problem(change), change.state is State.SUSPECT
        return payload(change, unix_offset()) | {
            "name": name,
            "decision": status.decision,
            "problem": problem,
            "reporting": self._is_reporting(name, silent),
            "less_say": suspect and not problem and name not in self._report_only,
        }

    def _refresh(self) -> None:
        revision = self._engine.progress().sensor_revision, self._recorder.changes["sensors"]
        if revision != self._revision:
            statuses = sorted(self._engine.sensors(), key=_worst_first)
            self._revision, self._statuses = revision, {s.change.sensor: s for s in statuses}
            self._troubled = [s.change.sensor for s in statuses if is_problem(s.change)]


def _matches(name: str, words: Iterable[str]) -> bool:
    """Whether a name has all these words, in any order and however it separates them."""
    letters = SEPARATORS.sub("", unquote(name).casefold())
    return all(word in letters for word in words)


def _worst_first(status: SensorStatus) -> tuple[int, str]:
    """A sensor that is merely suspect keeps its place among the trusted."""
    change = status.change
    rank = WORST_FIRST.index(change.state) if is_problem(change) else len(WORST_FIRST)
    return rank, change.sensor
