"""Keeps the page's labels in step with commands that change the past, whoever sends them."""

import time
from collections.abc import Callable, Iterable

from iobt_edge.daemon.commands.handlers import Json, Steward
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.publish.events import clock_offset
from iobt_edge.daemon.web.recent.recorder import Recorder
from iobt_edge.engine import Engine
from iobt_edge.events import Event
from iobt_edge.protocol import class_name
from iobt_edge.settings import Settings


class RecordedSteward(Steward):
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        keeper: StateWriter,
        report: Callable[[Iterable[Event]], None],
        recorder: Recorder,
    ) -> None:
        super().__init__(settings, engine, keeper, report)
        self._tracks, self._timeline = recorder.tracks, recorder.timeline

    async def take_back(self, task: str, start: float, end: float, undo: bool = False) -> Json:
        result, offset = await super().take_back(task, start, end, undo), clock_offset()
        self._tracks[task].take_back(start - offset, end - offset, undo)
        self._tell(task, f"{'put' if undo else 'took'} back those of {result['frames']} frames")
        return result

    async def rename_class(self, task: str, old: str, new: str) -> Json:
        result = await super().rename_class(task, old, new)
        self._tracks[task].rename(class_name(old), class_name(new))
        self._tell(task, f"renamed the class {old} to {new}")
        return result

    async def forget_class(self, task: str, name: str) -> Json:
        result = await super().forget_class(task, name)
        self._tracks[task].forget(class_name(name))
        self._tell(task, f"forgot the class {name}")
        return result

    async def reset(self, task: str) -> Json:
        result = await super().reset(task)
        self._tracks[task].forget()
        self._tell(task, "forgot them all")
        return result

    async def restore(self, name: str, task: str | None) -> Json:
        result = await super().restore(name, task)
        for own in self._tracks if task is None else [task]:
            self._tracks[own].forget()
            self._tell(own, f"went back to the snapshot {result['restored']}")
        return result

    def _tell(self, task: str, detail: str) -> None:
        self._timeline.add(time.monotonic(), "labels", task, detail)
