"""Rebuilds tasks from the journal. It is read a block at a time, so its size costs no memory."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.engine import Engine
from iobt_edge.features.registry import MAX_OPTIONAL
from iobt_edge.journal import EXAMPLE, Examples
from iobt_edge.protocol import Refusal
from iobt_edge.settings import EngineSettings
from iobt_edge.store.marks import Relearning
from iobt_edge.store.store import Store


class TaskRebuilt(NamedTuple):
    """A command has changed a task's journal."""

    task: str
    examples: NDArray[Any]  # those that now count, in order of arrival and without their readings


def stored_examples(store: Store, settings: EngineSettings) -> Callable[[str], Iterator[Examples]]:
    """A function that reads a task's active examples.

    The engine gives out columns in the order in which it meets names. So the first block has no
    examples, and names the features that most examples have.
    """
    features = store.journal.features.most_used(
        settings.tasks, settings.max_features + MAX_OPTIONAL
    )
    no_examples = np.empty(0, EXAMPLE), np.empty((0, len(features)), np.float32)

    def read(task: str) -> Iterator[Examples]:
        source = settings.tasks[task].label_from
        if task in store.journal.counts():
            yield Examples(task, source, features, *no_examples)
            yield from store.journal.read(task, source)

    return read


def rebuild(
    engine: Engine,
    settings: EngineSettings,
    store: Store,
    unsaved: Sequence[Examples],
    tasks: Collection[str],
    relearnings: Collection[Relearning],
) -> list[object]:
    """Rebuild these tasks after a change to the journal, and return the events to publish.

    `relearnings` are those that the change undid or brought back. What trust knows of their sensors
    no longer fits the examples, so it starts afresh.
    """
    for sensor in sorted({relearning.sensor for relearning in relearnings}):
        with suppress(Refusal):  # only the journal may still know the sensor
            engine.relearn_sensor(sensor)
    affected = {*tasks, *(relearning.task for relearning in relearnings)}
    read, events = stored_examples(store, settings), list[object]()
    for task in filter(affected.__contains__, settings.tasks):
        rows = [np.empty(0, EXAMPLE)]
        blocks = chain(read(task), (batch for batch in unsaved if batch.task == task))
        engine.relearn(task, _noting(blocks, rows))
        selection = replace(engine.selection(task), time=time.monotonic())
        events += [TaskRebuilt(task, np.concatenate(rows)), selection]
    return events


def _noting(blocks: Iterator[Examples], rows: list[NDArray[Any]]) -> Iterator[Examples]:
    for block in blocks:
        rows.append(block.examples)
        yield block
