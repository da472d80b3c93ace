"""The site's sensors, worst first, a screenful at a time."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from iobt_edge.daemon.web.recent.recorder import Recorder
from iobt_edge.engine import Engine
from iobt_edge.events import SensorChange
from iobt_edge.protocol import Decision, State

SCREENFUL = 12
NAMED = 4  # of those that need a visit
CHANNELS_TRIED = 8  # of one sensor, in search of readings to plot
TROUBLED = (State.QUARANTINED, State.ABSENT, State.SUSPECT)  # worst first

Json = dict[str, Any]
Standing = tuple[SensorChange, Decision | None]


class Roll:
    """Nothing here goes through every sensor, unless one has changed or a viewer searches."""

    def __init__(self, engine: Engine, recorder: Recorder) -> None:
        self._engine, self._recorder = engine, recorder
        self._revision: object = None
        self._standings: dict[str, Standing] = {}
        self._names: list[str] = []
        self._troubled: list[str] = []

    def census(self) -> Json:
        self._refresh()
        return {
            "count": len(self._names),
            "troubled": len(self._troubled),
            "worst": [self._standing(name) for name in self._troubled[:NAMED]],
        }

    def state_of(self, name: str) -> State | None:
        self._refresh()
        return self._standings[name][0].state if name in self._standings else None

    def unneeded(self) -> set[str]:
        """Those that no task needs."""
        return set.intersection(*(set(own.unneeded) for own in self._recorder.selections.values()))

    def screenful(self, show: str, find: str, skip: int) -> Json:
        self._refresh()
        selections, unneeded = self._recorder.selections.values(), self.unneeded()
        users = Counter(name for own in selections for m in own.members for name in m.sensors)
        names = self._troubled if show == "troubled" else self._names
        if show in ("used", "unneeded"):
            names = [*filter((users if show == "used" else unneeded).__contains__, names)]
        if find := find.casefold().replace("%", "%25").replace(".", "%2e"):
            names = [name for name in names if find in name.casefold()]
        skip = min(skip, max(len(names) - 1, 0)) // SCREENFUL * SCREENFUL
        cards = [
            self._standing(name)
            | {
                "members": users[name],
                "reserve": any(name in own.reserve for own in selections),
                "unneeded": name in unneeded,
            }
            for name in names[skip : skip + SCREENFUL]
        ]
        return {"found": len(names), "skip": skip, "size": SCREENFUL, "cards": cards}

    def plots(self, cards: list[Json], relevance: Mapping[str, float]) -> list[Json | None]:
        """For each, the channel that shows its fault, or else its most relevant."""

        def plot(name: str) -> Json | None:
            if self.state_of(name) in (None, State.OFF):
                return None
            faulty = self._standings[name][0].feature
            features = self._engine.raw_features(name)
            features.sort(key=lambda f: (f == faulty, relevance.get(f, 0)), reverse=True)
            return self._recorder.traces.first_of(features[:CHANNELS_TRIED])

        return [plot(card["name"]) for card in cards]

    def _standing(self, name: str) -> Json:
        change, decision = self._standings[name]
        return {
            "name": name,
            "state": change.state,
            "trust": change.trust,
            "reason": change.reason,
            "since": change.time,
            "decision": decision,
        }

    def _refresh(self) -> None:
        if self._revision == (
            revision := (self._engine.progress().sensor_revision, self._recorder.sensor_changes)
        ):
            return
        self._revision = revision
        self._standings = {standing[0].sensor: standing for standing in self._engine.sensors()}
        troubled: dict[State, list[str]] = {state: [] for state in TROUBLED}
        others: list[str] = []
        for name in sorted(self._standings):
            troubled.get(self._standings[name][0].state, others).append(name)
        self._troubled = [name for names in troubled.values() for name in names]
        self._names = self._troubled + others
