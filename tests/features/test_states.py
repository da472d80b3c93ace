"""The engine's side of text states."""

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.features.temporal.names import parent_among
from iobt_edge.journal import Examples
from iobt_edge.protocol import Label, ReportingMode

ON_CHANGE = ReportingMode(max_silence=1000)


def remembered(engine, *features):
    memory = engine.task("default").memories()[0]
    columns = [engine.editor.features.index(feature) for feature in features]
    return np.nan_to_num(memory.examples().frames.values[:, columns], nan=-1).tolist()


def test_a_later_word_is_filled_in_for_earlier_examples_late_labels_and_the_journal():
    engine = Engine(journal=True)
    reports = [
        {"x": 1},
        {"mode": 0},
        {"mode": 0},
        {"mode": np.nan, "mode=off": 0, "mode=heat": 1},
        {"mode=off": 0, "mode=heat": 0, "mode=cool": 1},
    ]
    for time, readings in enumerate(reports):
        engine.observe("v", readings, mode=ON_CHANGE)
        engine.tick(time)
        if time != 2:
            engine.label("default", Label("a"), time)
    engine.label("default", Label("a", start=2, end=2), 5)
    words = "v.mode=off", "v.mode=heat", "v.mode=cool"
    expected = [[-1, -1, -1], [1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert remembered(engine, *words) == expected

    journal, restarted = [e for e in engine.take_entries() if isinstance(e, Examples)], Engine()
    restarted.restore(engine.save(), lambda _: journal)
    assert remembered(restarted, *words) == expected


def test_the_words_of_a_channel_divide_one_share_of_features_from_time():
    def shares(mode):
        engine = Engine()
        engine.observe("s", mode | {f"c{number}": 0 for number in range(49)})
        engine.tick(0)
        features = engine.editor.features
        parents = [parent_among(name, features) or "" for name in features]
        return parents.count("s.c48"), sum(parent.startswith("s.mode") for parent in parents)

    assert shares({f"mode=w{number}": 0 for number in range(24)}) == shares({"mode": 0}) == (10, 10)
