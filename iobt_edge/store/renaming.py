"""Moving a sensor's stored readings and masks to another name."""

from functools import cache

import numpy as np

from iobt_edge.journal import IMPORTED, MAX_SEQ
from iobt_edge.protocol import sensor_name, split_feature
from iobt_edge.store.readings import decode_layout, encode_layout
from iobt_edge.store.store import Store, fault_masks


def rename_sensor(store: Store, old: str, new: str) -> int:
    """Returns how many examples had readings to move. One that has both names keeps the new one's.

    The old name's masks end where the new name's readings take over, since those may be of a
    device that replaced a faulty one.
    """
    features, marks = store.journal.features, store.journal.marks
    old_names, existing = features.of_sensor(old), features.ids_of(features.of_sensor(new))
    new_names = [new + name.removeprefix(old) for name in old_names]
    new_ids = dict(zip(features.ids_of(old_names), features.ids_of(new_names), strict=True))

    @cache
    def moved(layout: bytes) -> bytes | None:
        """None if it has the new name already."""
        if np.isin(ids := decode_layout(layout), existing).any():
            return None
        return encode_layout(np.array([new_ids.get(id, id) for id in ids.tolist()], np.int64))

    changes, first_new, last_old = [], MAX_SEQ, IMPORTED
    for id, seq, layout in store.db.execute("SELECT id, seq, layout FROM examples"):
        if moved(layout) is None:
            first_new = min(first_new, seq) if seq >= IMPORTED else first_new
        elif moved(layout) != layout:
            changes.append((moved(layout), id))
            last_old = max(last_old, seq)
    store.db.executemany("UPDATE examples SET layout = ? WHERE id = ?", changes)
    features.erase(old_names)
    features.drop_unused()

    records = [record for record in store.sensor_records() if record.name == old]
    for mask in fault_masks(records, until=store.position().seq):  # it would end with the name
        for task in store.journal.sizes():
            marks.mask(task, mask)
    marks.rename_sensor(old, new, until=max(first_new, last_old + 1))
    _rename_sources(store, old, new)
    return len(changes)


def _rename_sources(store: Store, old: str, new: str) -> None:
    """The labels that the sensor supplied count for a task whose `label_from` has the new name."""
    query = "SELECT DISTINCT source FROM examples WHERE source IS NOT NULL"
    for (source,) in store.db.execute(query).fetchall():
        if sensor_name(split_feature(source)[0]) == old:
            _, dot, channel = source.partition(".")
            update = "UPDATE examples SET source = ? WHERE source = ?"
            store.db.execute(update, [f"{new}{dot}{channel}", source])
