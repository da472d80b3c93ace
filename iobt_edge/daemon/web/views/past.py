"""The panels that are read from history and from the journal, and how often each is read."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import chain

from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.web.read_cache import StoredPanel
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.views.chart import Window, chart, first_span
from iobt_edge.daemon.web.views.labelled import Stretch, stretches, unsaved_frames
from iobt_edge.daemon.web.views.moments import HistorySample, moments, sample_history
from iobt_edge.daemon.web.views.sensors import SensorList
from iobt_edge.daemon.web.views.timeline import timeline
from iobt_edge.daemon.web.views.view import Json, PageView
from iobt_edge.durations import HOUR
from iobt_edge.engine import Engine
from iobt_edge.journal import Examples
from iobt_edge.store.store import Store
from iobt_edge.threads import in_thread

MIN_AGE, MAX_AGE = 0.9, 300.0  # seconds after which a panel is read again, if no event prompts it
MIN_SAMPLE_AGE, MAX_SAMPLE_AGE = 3.0, 900.0  # the same for the search for steady states
SAMPLE_GROWTH = 0.1  # the share by which history grows between two such searches
MAX_SAMPLED = 32  # channels


class PastPanels:
    """Each panel names the task and the span that it is for, since it may arrive late."""

    def __init__(
        self,
        engine: Engine,
        recorder: PageRecorder,
        sensors: SensorList,
        history: SiteHistory,
        writer: StateWriter,
        period: float,
        now: Callable[[], float] = time.time,
    ) -> None:
        self._engine, self._recorder, self._sensors = engine, recorder, sensors
        self._history, self._writer, self._period, self._now = history, writer, period, now
        self._samples: dict[str, tuple[float, HistorySample]] = {}  # by task, with the time of each

    def for_view(
        self, view: PageView, task: str, features: tuple[str, ...]
    ) -> dict[str, StoredPanel]:
        """`features` are those to plot."""
        span, end = view.span or first_span(self._period, self._age()), view.end
        changes = self._recorder.changes
        commands, labels = changes["commands"], changes["commands"] + changes["examples"]
        column = min(max(self._window(span, end).step, MIN_AGE), MAX_AGE)
        chart_age = column if end is None else MAX_AGE
        redraws = commands + changes["outages"]
        panels = {
            "chart": StoredPanel((self._chart, task, span, end, features), chart_age, redraws),
            "labelled": StoredPanel((self._labelled, task, span, end), MAX_AGE, labels),
            "timeline": StoredPanel((self._timeline, span, end), MAX_AGE, changes["events"]),
        }
        if not self._engine.task(task).settings.label_from:
            age = min(self._sample_age(), MAX_AGE)
            panels["moments"] = StoredPanel((self._moments, task), age, commands)
        if view.messages:
            panels["messages"] = StoredPanel((self._messages, task, view.messages), MAX_AGE, labels)
        return panels

    async def _chart(
        self, task: str, span: float, end: float | None, features: tuple[str, ...]
    ) -> Json:
        drawn = await chart(self._history, self._window(span, end), task, features)
        return drawn | {"task": task, "span": span, "end": end, "since": round(self._history.since)}

    async def _labelled(self, task: str, span: float, end: float | None) -> Json:
        window = self._window(span, end)
        found = await self._stretches(task, window.step)
        last = math.inf if end is None else window.end
        shown = [each for each in found if each.end >= window.start and each.start <= last]
        return {"task": task, "stretches": shown}

    async def _timeline(self, span: float, end: float | None) -> Json:
        """It covers at least an hour, since the live span would seldom have an event."""
        span = max(span, HOUR)
        start = (self._now() if end is None else end) - span
        listed = await timeline(self._history, start, math.inf if end is None else end)
        return listed | {"span": span, "end": end}

    async def _moments(self, name: str) -> Json:
        found = await self._sample(name)
        labelled = await self._stretches(name, self._resolution())
        taught = self._engine.task(name).remembered(found.states.features)
        offered = await in_thread(lambda: moments(found, name, taught, labelled))
        return {"task": name, "offered": offered, "steady": bool(found.states.points)}

    async def _messages(self, task: str, limit: int) -> Json:
        records = await self._writer.read(
            lambda store, unsaved: store.journal.labels.between(task, 0, math.inf, unsaved)
        )
        records.sort(key=lambda record: record.sent, reverse=True)
        return {"task": task, "total": len(records), "records": records[:limit]}

    async def _sample(self, task: str) -> HistorySample:
        """It costs several reads, so a new label only has moments picked from it again."""
        now, (made, found) = self._now(), self._samples.get(task, (0.0, None))
        if not found or abs(now - made) >= self._sample_age():
            features = self._sensors.telling_features(task, MAX_SAMPLED)
            found = await sample_history(self._history, features, now, self._resolution())
            self._samples[task] = now, found
        return found

    async def _stretches(self, task: str, step: float) -> list[Stretch]:
        source = self._engine.task(task).settings.label_from

        def read(store: Store, unsaved: Sequence[Examples]) -> list[Stretch]:
            stored = store.journal.labels.frames(task, source)
            return stretches(chain(stored, unsaved_frames(task, unsaved)), step)

        return await self._writer.read(read)

    def _window(self, span: float, end: float | None) -> Window:
        end = self._now() if end is None else min(end, self._now())
        return Window.of(span, end, self._history.since, self._period)

    def _age(self) -> float:
        return self._now() - self._history.since

    def _sample_age(self) -> float:
        return min(max(SAMPLE_GROWTH * self._age(), MIN_SAMPLE_AGE), MAX_SAMPLE_AGE)

    def _resolution(self) -> float:
        return float(self._history.health()["resolution"])
