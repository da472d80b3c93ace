"""Rebuilds tasks from the journal. It is read a block at a time, so its size costs no memory."""

import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.features.registry import MAX_OPTIONAL
from iobt_edge.journal import EXAMPLE, Entry, Examples, Masked
from iobt_edge.protocol import Refusal
from iobt_edge.settings import EngineSettings
from iobt_edge.store.examples import apply_masks
from iobt_edge.store.marks import Relearning
from iobt_edge.store.store import Store
from iobt_edge.threads import in_thread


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


async def rebuild(
    engine: Engine,
    settings: EngineSettings,
    store: Store,
    unsaved: Sequence[Entry],
    tasks: Collection[str],
    relearnings: Collection[Relearning],
) -> AsyncIterator[object]:
    """Rebuild these tasks after a change to the journal, and yield the events to publish.

    Blocks are read in a thread, so frames go on, and may add to the `unsaved` entries.
    `relearnings` are those that the change undid or brought back. What trust knows of their sensors
    no longer fits the examples, so it starts afresh.
    """
    for sensor in sorted({relearning.sensor for relearning in relearnings}):
        with suppress(Refusal):  # only the journal may still know the sensor
            engine.relearn_sensor(sensor)
    affected = {*tasks, *(relearning.task for relearning in relearnings)}
    read = await in_thread(lambda: stored_examples(store, settings))
    for task in filter(affected.__contains__, settings.tasks):
        with engine.editor.relearning(engine.task(task)) as recall:
            async for block in _stored_then_unsaved(read(task), unsaved, task):
                apply_masks(block, [entry for entry in unsaved if isinstance(entry, Masked)])
                recall(block)
        yield replace(engine.selection(task), time=time.monotonic())


async def _stored_then_unsaved(
    stored: Iterator[Examples], unsaved: Sequence[Entry], task: str
) -> AsyncIterator[Examples]:
    """The unsaved come last, so that a label which arrives meanwhile overwrites a stored one."""
    while (block := await in_thread(lambda: next(stored, None))) is not None:
        yield block
    for entry in unsaved:
        if isinstance(entry, Examples) and entry.task == task:
            yield replace(entry, values=entry.values.copy())
