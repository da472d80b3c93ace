"""The JSON for each of the page's panels. Times are on the engine's clock."""

import time
from collections.abc import Callable, Mapping
from heapq import nsmallest
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.commands.handlers import frames_by_class
from iobt_edge.daemon.web.recent.predictions import CAPACITY
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.views.chart import UNSURE, chart, hints
from iobt_edge.daemon.web.views.sensors import Json, SensorList
from iobt_edge.engine import Engine
from iobt_edge.events import Costs, Selection
from iobt_edge.formats.outputs import expected_payload, payload
from iobt_edge.protocol import MAX_NAME_LENGTH, Kind
from iobt_edge.settings import Settings

MAX_FEATURES = 12  # the most relevant are shown
MAX_UNNEEDED = 24  # sensors named; the rest are counted

PanelCall = tuple[Any, ...]  # a function and its arguments, which are also its cache key


class PageView(BaseModel):
    """What a viewer has chosen to see."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    task: str = ""  # the first, if there is none of this name
    frames: int = Field(960, ge=1, le=CAPACITY)
    show: Literal["all", "troubled", "used", "unneeded"] = "all"
    find: str = Field("", max_length=MAX_NAME_LENGTH)
    skip: int = Field(0, ge=0)


class Panels:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        recorder: PageRecorder,
        health: Callable[[], Mapping[str, Any]],
        addresses: Json,
    ) -> None:
        """`addresses` has the broker and the topics, which the page shows until messages come."""
        self._settings, self._engine, self._recorder = settings, engine, recorder
        self._health, self._addresses = health, addresses
        self._sensors = SensorList(engine, recorder, settings.never_dropped())
        self._costs: dict[str, tuple[Selection, Costs]] = {}

    def for_view(self, view: PageView) -> dict[str, PanelCall]:
        tasks = self._settings.tasks
        task = view.task if view.task in tasks else next(iter(tasks))
        return {
            "clock": (self._clock,),
            "site": (self._site,),
            "unfamiliar": (self._unfamiliar,),
            "predictions": (self._predictions,),
            "summary": (self._sensors.summary,),
            "teaching": (self._teaching, task),
            "chart": (self._chart, task, view.frames),
            "hints": (self._hints, task, view.frames),
            "ensemble": (self._ensemble, task),
            "unneeded": (self._unneeded,),
            "sensors": (self._sensors.page, view.show, view.find, view.skip),
            "plots": (self._plots, task, view.show, view.find, view.skip),
            "timeline": (self._timeline,),
        }

    def _clock(self) -> Json:
        return {"now": time.monotonic(), "offset": clock_offset()}

    def _site(self) -> Json:
        health = self._health()
        return self._addresses | {
            "node": self._settings.node,
            "period": self._settings.period,
            "max_label_duration": self._settings.max_label_duration,
            "unsure": UNSURE,
            "online": health["online"],
            "refused": [*health["refused"]["readings"]],
            "store_error": health["store"]["error"],
        }

    def _unfamiliar(self) -> Json | None:
        return payload(change) if (change := self._recorder.unfamiliar) else None

    def _predictions(self) -> list[Json]:
        return [
            payload(history.latest) if history.latest else {"task": task, "prediction": None}
            for task, history in self._recorder.predictions.items()
        ]

    def _teaching(self, name: str) -> Json:
        task = self._engine.task(name)
        numeric, running = task.kind is Kind.REGRESSION, task.running_label(time.monotonic())
        return {
            "task": name,
            "numeric": numeric,
            "classes": [*frames_by_class(task).items()],
            "frames": int(task.class_sizes().sum()),
            "paused": task.paused,
            "source": task.settings.label_from,
            "running": running and {"value": running[0], "until": running[1]},
            "expected": expected_payload(self._recorder.selections[name].expected),
        }

    def _chart(self, name: str, frames: int) -> Json:
        task = self._engine.task(name)
        classes = None if task.kind is Kind.REGRESSION else task.classes
        return chart(self._recorder.predictions[name], frames, classes)

    def _hints(self, task: str, frames: int) -> list[dict[str, float]]:
        return hints(self._recorder.predictions[task], frames, self._engine.progress().horizon)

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

    def _plots(self, task: str, show: str, find: str, skip: int) -> list[tuple[str, Json | None]]:
        names = [card["name"] for card in self._sensors.page(show, find, skip)["cards"]]
        relevance = self._recorder.selections[task].relevance
        return [(name, self._sensors.plot(name, relevance)) for name in names]

    def _timeline(self) -> list[Any]:
        return [*self._recorder.timeline.entries]
