"""Teaching a state folder from a recording, with no daemon."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from iobt_edge.engine import Engine
from iobt_edge.journal import Checkpoint, Masked
from iobt_edge.settings import EngineSettings
from iobt_edge.store.folder import claim
from iobt_edge.store.snapshots import Cause, Snapshots
from iobt_edge.store.writer import StoreWriter


@contextmanager
def teaching(
    folder: Path, settings: EngineSettings, engine: Engine
) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each block. The folder gets all of the examples, or none.

    They are added to any that it has. What trust made of the recording's sensors is not kept,
    beyond masking the readings of those that it accused: the live ones may have been mended.
    """
    with claim(folder), closing(StoreWriter(folder, settings, inspect=True)) as vault:
        try:
            with vault.transaction() as store:
                facts = store.facts()
                engine.restore(
                    Checkpoint(facts.get("seq", 0), facts.get("edition", 0)), lambda _: ()
                )
                yield lambda: vault.add(store, engine.take_entries())
                saved = engine.save()
                accused = [dossier for dossier in saved.sensors or () if dossier.fault is not None]
                vault.add(store, [Masked(own.name, own.onset, saved.seq) for own in accused])
                store.write_saved(Checkpoint(saved.seq, saved.reading_version, sensors=None))
            Snapshots(folder).take(store, Cause.ROUTINE, facts.get("age", 0))
        except sqlite3.Error as error:
            raise OSError(f"cannot write the state in {folder}: {error}") from None
