"""Adding a recording's examples to a state folder, for `replay --state-dir`."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from iobt_edge.engine import Engine
from iobt_edge.journal import Checkpoint
from iobt_edge.settings import EngineSettings
from iobt_edge.store.recovery import claim
from iobt_edge.store.snapshots import Cause, Snapshots
from iobt_edge.store.store import fault_masks
from iobt_edge.store.writer import StoreWriter


@contextmanager
def import_examples(
    folder: Path, settings: EngineSettings, engine: Engine
) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each block of frames. All examples are added, or none.

    Faulty readings are masked, but sensor states are not saved: the live sensors may be repaired.
    """
    with claim(folder), closing(StoreWriter(folder, settings, verify=True)) as writer:
        try:
            with writer.transaction() as store:
                engine.restore(store.position(), lambda _: ())
                yield lambda: writer.add(store, engine.take_entries())
                saved = engine.save()
                writer.add(store, fault_masks(saved.sensors or (), until=saved.seq))
                store.write_saved(Checkpoint(saved.seq, saved.reading_version))
                store.note_amendment()
            Snapshots(folder).take(store, Cause.ROUTINE, store.facts().get("uptime", 0))
        except sqlite3.Error as error:
            raise OSError(f"cannot write the state in {folder}: {error}") from None
