"""Reading features out of an engine, by way of its journal."""

import numpy as np

from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.journal import Examples
from iobt_edge.protocol import Label


def rows_of(entries):
    """Each example's features by name, without those that are missing."""
    return [
        {name: x for name, x in zip(entry.features, row, strict=True) if not np.isnan(x)}
        for entry in entries
        if isinstance(entry, Examples)
        for row in entry.values.tolist()
    ]


def features_now(engine, time):
    """Those of the latest readings. This teaches the engine a label."""
    engine.take_entries()
    engine.label("default", Label("any"), time)
    (row,) = rows_of(engine.take_entries())
    return row


def from_time(features):
    return {name for name in features if is_from_time(name, features)}


def readings_of(row):
    return {name: x for name, x in row.items() if not is_from_time(name, row)}
