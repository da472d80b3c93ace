"""An operator's dealings with the engine and its store. Results are plain JSON."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import Any

import structlog
from pydantic import ValidationError

from iobt_edge.control.nonces import LIFETIME
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.publish.events import clock_offset
from iobt_edge.engine import Engine
from iobt_edge.events import Event, SensorChange
from iobt_edge.formats.outputs import explanation, payload
from iobt_edge.protocol import Decision, Kind, Refusal, class_name
from iobt_edge.settings import Settings, TaskSettings
from iobt_edge.store.snapshots import Cause, Snapshot, copy_examples
from iobt_edge.store.store import Store
from iobt_edge.threads import in_thread

LIMITS = (  # of a task: those that can change while it runs
    "members",
    "features_per_member",
    "sensors_per_member",
    "tolerates",
    "budget_sensors",
    "budget_bytes",
)

Json = dict[str, Any]
log = structlog.get_logger()


class Steward:
    """Call it on the loop, one command at a time. A mistake raises a Refusal.

    A result's `saved` is False if the disk failed: the decision holds, and is saved when it can be.
    """

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        keeper: StateWriter,
        report: Callable[[Iterable[Event]], None],
    ) -> None:
        self._settings, self._engine, self._keeper, self._report = settings, engine, keeper, report
        for task in settings.tasks:
            engine.task(task).pause(keeper.facts.get(f"paused/{task}", False))
            try:
                self._apply(task, _overridden(task, settings, self._overrides(task)))
            except Refusal as clash:
                keeper.facts[f"limits/{task}"] = {}
                log.warning(
                    "limits set by command clash with the config, which wins", why=str(clash)
                )

    def tasks(self) -> dict[str, Json]:
        return {name: self._describe(name) for name in self._settings.tasks}

    def sensors(self) -> list[Json]:
        standings = sorted(self._engine.sensors(), key=lambda pair: pair[0].sensor)
        return [_standing(*pair) for pair in standings]

    def members(self, task: str) -> Json:
        return payload(self._engine.selection(task)) | {"time": time.time()}

    def explain(self, task: str) -> Json:
        return explanation(self._engine.task(task).explain(), clock_offset())

    async def decide(self, sensor: str, decision: Decision, note: str = "") -> Json:
        change = self._engine.decide(sensor, decision, note, time.monotonic())
        self._report([change])
        standing = _standing(change, None if decision is Decision.RELEASE else decision)
        return standing | {"saved": await self._keeper.flush()}

    async def forget_sensor(self, sensor: str) -> Json:
        self._engine.raw_features(sensor)
        undo = await self._undo()
        self._report(self._engine.forget(sensor, time.monotonic()))
        return {"sensor": sensor, "saved": await self._keeper.flush()} | undo

    async def pause(self, task: str, paused: bool) -> Json:
        self._engine.task(task).pause(paused)
        self._keeper.facts[f"paused/{task}"] = paused
        return {"task": task, "paused": paused, "saved": await self._keeper.flush()}

    async def reselect(self, task: str) -> Json:
        self._engine.task(task).reselect()
        return {"task": task}

    async def reset(self, task: str) -> Json:
        taught = self._engine.task(task)
        undo = await self._undo()
        taught.stop_label()
        return await self._amend(task, lambda store: store.journal.delete(task)) | undo

    async def take_back(self, task: str, start: float, end: float, undo: bool = False) -> Json:
        taught = self._engine.task(task)
        since, now = taught.running_since + clock_offset(), time.time()
        if not undo and since <= end and end >= now - LIFETIME:  # "now", when it was sent
            taught.stop_label()
            end = max(end, now)
        return await self._amend(task, lambda s: s.journal.take_back(task, start, end, undo))

    async def rename_class(self, task: str, old: str, new: str) -> Json:
        old, new, taught = self._class(task, old), class_name(new), self._engine.task(task)
        undo = await self._undo() if new in taught.classes else {}  # two classes become one
        taught.stop_label(old)
        return await self._amend(task, lambda store: store.journal.rename(task, old, new)) | undo

    async def forget_class(self, task: str, name: str) -> Json:
        name = self._class(task, name)
        undo = await self._undo()
        self._engine.task(task).stop_label(name)
        return await self._amend(task, lambda store: store.journal.delete(task, name)) | undo

    async def set_limits(self, task: str, limits: Mapping[str, float | None]) -> Json:
        """None goes back to the config's."""
        self._engine.task(task)
        wanted = {
            name: v for name, v in {**self._overrides(task), **limits}.items() if v is not None
        }
        self._apply(task, _overridden(task, self._settings, wanted))
        self._keeper.facts[f"limits/{task}"] = wanted
        outcome = {"task": task, "limits": self._describe(task)["limits"], "overridden": [*wanted]}
        return outcome | {"saved": await self._keeper.flush()}

    def reconfigure(self, settings: Settings) -> None:
        limits = {
            task: _overridden(task, settings, self._overrides(task)) for task in settings.tasks
        }
        for task, own in limits.items():
            self._apply(task, own)
        self._engine.set_ranges(settings.ranges)
        self._settings = settings

    async def snapshots(self) -> list[Json]:
        snapshots = self._keeper.photographer.snapshots
        return await in_thread(lambda: [_listing(snapshot) for snapshot in snapshots.all()])

    async def snapshot(self) -> Json:
        snapshot = await self._keeper.snapshot(Cause.ASKED)
        return await in_thread(lambda: _listing(snapshot))

    async def restore(self, name: str, task: str | None) -> Json:
        """Put back the examples of one task, or of each that the snapshot has any for."""
        snapshot = self._keeper.photographer.snapshots.find(name)
        wanted = self._settings.tasks if task is None else [self._engine.task(task).name]
        held = (await in_thread(lambda: _listing(snapshot)))["frames"]
        if held is None:
            raise Refusal("bad_snapshot", f"{snapshot.path.stem} cannot be read; choose another")
        if not (tasks := [own for own in wanted if held.get(own)]):
            raise Refusal(
                "bad_snapshot", f"{snapshot.path.stem} has no labels for {', '.join(wanted)}"
            )
        undo = await self._keeper.snapshot(Cause.UNDO, spared=snapshot.path)
        for own in tasks:
            self._engine.task(own).stop_label()
        frames = await self._keeper.amend(lambda s: copy_examples(snapshot, tasks, s), tasks)
        return {"restored": snapshot.path.stem, "frames": frames, "undo": undo.path.stem}

    async def _amend(self, task: str, change: Callable[[Store], int]) -> Json:
        return {"task": task, "frames": await self._keeper.amend(change, [task])}

    async def _undo(self) -> Json:
        return {"undo": (await self._keeper.snapshot(Cause.UNDO)).path.stem}

    def _class(self, task: str, name: str) -> str:
        classes = self._engine.task(task).classes
        if class_name(name) not in classes:
            known = ", ".join(classes)[:400] or "none"
            raise Refusal("unknown_class", f"{task} has no class {name[:40]!r}; it has: {known}")
        return class_name(name)

    def _overrides(self, task: str) -> Mapping[str, float]:
        return dict(self._keeper.facts.get(f"limits/{task}", {}))

    def _apply(self, task: str, limits: TaskSettings) -> None:
        if limits != self._engine.task(task).settings:
            self._engine.task(task).reselect(limits)

    def _describe(self, name: str) -> Json:
        task = self._engine.task(name)
        sizes, selection = task.class_sizes().tolist(), task.selection()
        classes = dict.fromkeys(task.classes, 0)
        if task.kind is Kind.CLASSIFICATION:
            classes.update(zip(task.classes, sizes, strict=False))
        return {
            "kind": task.kind.value,
            "paused": task.paused,
            "classes": classes,
            "frames": sum(sizes),
            "members": len(selection.members),
            "tolerates": selection.tolerates,
            "limits": task.settings.model_dump(include=set(LIMITS)),
        }


def _overridden(task: str, settings: Settings, limits: Mapping[str, float]) -> TaskSettings:
    try:
        return TaskSettings.model_validate(settings.tasks[task].model_dump() | dict(limits))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = ": ".join(
            [task, *map(str, error["loc"]), error["msg"].removeprefix("Value error, ")]
        )
        raise Refusal("bad_limits", problem) from None


def _standing(change: SensorChange, decision: Decision | None) -> Json:
    return payload(change, clock_offset()) | {"decision": decision and decision.value}


def _listing(snapshot: Snapshot) -> Json:
    """Its `frames` are None if it cannot be read."""
    try:
        with closing(Store.frozen(snapshot.path)) as store:
            frames = store.journal.counts()
    except (sqlite3.Error, Refusal):
        frames = None
    name, cause = snapshot.path.stem, snapshot.cause.value
    return {"name": name, "time": snapshot.time, "cause": cause, "frames": frames}
