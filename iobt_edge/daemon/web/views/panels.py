"""What the page shows, in parts that are built and sent one by one. Times are the engine's."""

import time
from collections.abc import Callable, Mapping
from heapq import nsmallest
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from iobt_edge.daemon.publish.events import clock_offset
from iobt_edge.daemon.web.recent.predictions import REACH
from iobt_edge.daemon.web.recent.recorder import Recorder
from iobt_edge.daemon.web.views.chart import UNSURE, chart, hints
from iobt_edge.daemon.web.views.sensors import Json, Roll
from iobt_edge.engine import Engine
from iobt_edge.events import Costs, Selection
from iobt_edge.formats.outputs import payload
from iobt_edge.protocol import MAX_NAME_LENGTH, Kind
from iobt_edge.settings import Settings
from iobt_edge.task import Task

FEATURES = 12  # the most relevant are shown
UNNEEDED = 24  # sensors named; the rest are counted

Recipe = tuple[Any, ...]  # a function and its arguments, which also identify what it builds


class View(BaseModel):
    """What a viewer has on screen."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    task: str = ""  # the first, if there is none of this name
    frames: int = Field(960, ge=1, le=REACH)
    show: Literal["all", "troubled", "used", "unneeded"] = "all"
    find: str = Field("", max_length=MAX_NAME_LENGTH)
    skip: int = Field(0, ge=0)


class Parts:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        recorder: Recorder,
        health: Callable[[], Mapping[str, Any]],
        addresses: Json,
    ) -> None:
        """`addresses` tells a newcomer where the daemon looks for a broker, readings and labels."""
        self._settings, self._engine, self._recorder = settings, engine, recorder
        self._health, self._addresses = health, addresses
        self._roll = Roll(engine, recorder)
        self._costs: dict[str, tuple[Selection, Costs]] = {}

    def of(self, view: View) -> dict[str, Recipe]:
        tasks = self._settings.tasks
        task = view.task if view.task in tasks else next(iter(tasks))
        return {
            "clock": (self._clock,),
            "site": (self._site,),
            "predictions": (self._predictions,),
            "census": (self._roll.census,),
            "teaching": (self._teaching, task),
            "chart": (self._chart, task, view.frames),
            "hints": (self._hints, task, view.frames),
            "ensemble": (self._ensemble, task),
            "unneeded": (self._unneeded,),
            "sensors": (self._roll.screenful, view.show, view.find, view.skip),
            "plots": (self._plots, task, view.show, view.find, view.skip),
            "timeline": (self._timeline,),
        }

    def next_frame(self) -> float:
        """A time just after the next frame is due, since the last was closed just after it was."""
        latest = next(iter(self._recorder.tracks.values())).latest
        return latest.time + self._settings.period if latest else 0.0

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

    def _predictions(self) -> list[Json]:
        return [
            payload(track.latest) if track.latest else {"task": task, "prediction": None}
            for task, track in self._recorder.tracks.items()
        ]

    def _teaching(self, name: str) -> Json:
        task = self._engine.task(name)
        numeric, sizes = task.kind is Kind.REGRESSION, task.class_sizes().tolist()
        classes = dict.fromkeys(task.classes, 0)
        classes.update(zip(task.classes, sizes, strict=False))
        return {
            "task": name,
            "numeric": numeric,
            "classes": [*classes.items()],
            "frames": sum(sizes),
            "paused": task.paused,
            "source": task.settings.label_from,
            "running": _running_label(task),
            "accuracy": self._recorder.tracks[name].accuracy(numeric),
        }

    def _chart(self, name: str, frames: int) -> Json:
        task = self._engine.task(name)
        classes = None if task.kind is Kind.REGRESSION else task.classes
        return chart(self._recorder.tracks[name], frames, classes)

    def _hints(self, task: str, frames: int) -> list[dict[str, float]]:
        return hints(self._recorder.tracks[task], frames, self._engine.progress().horizon)

    def _ensemble(self, task: str) -> Json:
        selection, seats = self._recorder.selections[task], self._recorder.seats[task]
        if task not in self._costs or self._costs[task][0] is not selection:
            self._costs[task] = selection, self._engine.task(task).costs()
        costs = self._costs[task][1]
        names = {name for seat in seats for name in (*seat.member.sensors, *seat.former)}
        used = {feature for member in selection.members for feature in member.features}
        return {
            "seats": seats,
            "tolerates": selection.tolerates,
            "shortfall": selection.shortfall,
            "context": selection.context,
            "score": costs.score,
            "sensors": [
                {
                    "name": name,
                    "state": self._roll.state_of(name),
                    "used": name in costs.without,
                    "without": costs.without.get(name),
                }
                for name in sorted(names)
            ],
            "relevance": [
                (feature, round(bits, 3), feature in used)
                for feature, bits in islice(selection.relevance.items(), FEATURES)
            ],
        }

    def _unneeded(self) -> Json:
        names = self._roll.unneeded()
        return {"count": len(names), "names": nsmallest(UNNEEDED, names)}

    def _plots(self, task: str, show: str, find: str, skip: int) -> list[tuple[str, Json | None]]:
        cards = self._roll.screenful(show, find, skip)["cards"]
        plots = self._roll.plots(cards, self._recorder.selections[task].relevance)
        return [(card["name"], plot) for card, plot in zip(cards, plots, strict=True)]

    def _timeline(self) -> list[Any]:
        return [*self._recorder.timeline.entries]


def _running_label(task: Task) -> Json | None:
    """As the engine has it, so that it is true whoever started, capped or stopped it."""
    running = task.running_label(time.monotonic())
    return running and {"value": running[0], "until": running[1]}
