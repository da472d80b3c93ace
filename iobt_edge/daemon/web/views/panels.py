"""The panels that a view has, and the JSON of those that show the present."""

import time
from collections.abc import Callable, Mapping, Sequence
from heapq import nsmallest
from itertools import islice
from typing import Any

from iobt_edge.daemon.commands.handlers import frames_by_class
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.stream import PanelCalls
from iobt_edge.daemon.web.views.chart import spans
from iobt_edge.daemon.web.views.past import PastPanels
from iobt_edge.daemon.web.views.sensors import SensorList
from iobt_edge.daemon.web.views.view import UNSURE, Json, PageView, unix_offset
from iobt_edge.engine import Engine
from iobt_edge.ensemble.validation import MIN_RUNS
from iobt_edge.events import Costs, Selection
from iobt_edge.formats.outputs import expected_payload, payload
from iobt_edge.protocol import Kind
from iobt_edge.settings import Settings

MAX_FEATURES = 12  # the most relevant are shown
MAX_UNNEEDED = 12  # sensors named; the rest are counted


class Panels:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        recorder: PageRecorder,
        sensors: SensorList,
        past: PastPanels,
        health: Callable[[], Mapping[str, Any]],
        addresses: Json,
    ) -> None:
        """`addresses` has the broker and the topics, which the page shows until messages come."""
        self._settings, self._engine, self._recorder = settings, engine, recorder
        self._sensors, self._past = sensors, past
        self._health, self._addresses = health, addresses
        self._costs: dict[str, tuple[Selection, Costs]] = {}

    def for_view(self, view: PageView) -> PanelCalls:
        """Ask again for each update, since the sensors on the page may change."""
        tasks = self._settings.tasks
        task = view.task if view.task in tasks else next(iter(tasks))
        found, skip, names = self._sensors.page(view)
        features = self._sensors.plotted(names, task, view.channel)
        return {
            **self._past.for_view(view, task, features),
            "clock": (self._clock,),
            "site": (self._site,),
            "alarms": (self._alarms,),
            "unfamiliar": (self._unfamiliar,),
            "tasks": (self._tasks,),
            "summary": (self._sensors.summary,),
            "teaching": (self._teaching, task),
            "ensemble": (self._ensemble, task),
            "unneeded": (self._unneeded,),
            "sensors": (self._sensors.cards, found, skip, names),
            "readings": (self._sensors.readings, features),
            "expected": (self._expected, features),
        }

    def _clock(self) -> Json:
        return {"now": time.time()}

    def _site(self) -> Json:
        health, outage = self._health(), self._recorder.outage
        return self._addresses | {
            "node": self._settings.node,
            "period": self._settings.period,
            "spans": spans(self._settings.period),
            "max_label_duration": self._settings.max_label_duration,
            "unsure": UNSURE,
            "min_runs": MIN_RUNS,
            "outage": outage and outage._asdict(),
            "refused": [*health["refused"]["readings"]],
            "store_error": health["store"]["error"],
            "history_error": health["history"]["error"],
        }

    def _alarms(self) -> list[Json]:
        return [alarm.payload() for alarm in self._recorder.alarms.values()]

    def _unfamiliar(self) -> Json | None:
        return payload(change, unix_offset()) if (change := self._recorder.unfamiliar) else None

    def _tasks(self) -> list[Json]:
        """Each one's latest prediction, and its running label."""
        offset, tasks = unix_offset(), []
        for task in map(self._engine.task, self._settings.tasks):
            fields: Json = {"task": task.name, "prediction": None, "running": None}
            if task.prediction:
                fields |= payload(task.prediction, offset)
            if running := task.running_label(time.monotonic()):
                frames = self._recorder.frames_of_running_label(task.name)
                value, until = running
                fields["running"] = {"value": value, "until": until + offset, "frames": frames}
            tasks.append(fields)
        return tasks

    def _teaching(self, name: str) -> Json:
        task = self._engine.task(name)
        return {
            "task": name,
            "numeric": task.kind is Kind.REGRESSION,
            "classes": [*frames_by_class(task).items()],
            "frames": int(task.class_sizes().sum()),
            "paused": task.paused,
            "source": task.settings.label_from,
            "expected": expected_payload(self._recorder.selections[name].expected),
        }

    def _ensemble(self, task: str) -> Json:
        selection, slots = self._recorder.selections[task], self._recorder.slots[task]
        if task not in self._costs or self._costs[task][0] is not selection:
            self._costs[task] = selection, self._engine.task(task).costs()
        costs = self._costs[task][1]
        names = {name for slot in slots for name in (*slot.member.sensors, *slot.former)}
        used = {feature for member in selection.members for feature in member.features}
        state_of, without = self._sensors.state_of, costs.without
        sensors = [
            {"name": n, "state": state_of(n), "used": n in without, "without": without.get(n)}
            for n in sorted(names)
        ]
        return {
            "slots": slots,
            "tolerates": selection.tolerates,
            "shortfall": selection.shortfall,
            "context": selection.context,
            "score": costs.score,
            "sensors": sensors,
            "relevance": [
                (feature, round(bits, 3), feature in used)
                for feature, bits in islice(selection.relevance.items(), MAX_FEATURES)
            ],
        }

    def _unneeded(self) -> Json:
        names = self._sensors.unneeded()
        return {"count": len(names), "names": nsmallest(MAX_UNNEEDED, names)}

    def _expected(self, features: Sequence[str]) -> Json:
        expected = self._recorder.expected
        times = (expected.times() + unix_offset()).round(2)
        return {"times": times, "traces": [(feature, expected.of(feature)) for feature in features]}
