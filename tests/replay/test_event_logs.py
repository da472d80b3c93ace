"""Recordings whose empty cells mean "unchanged"."""

from contextlib import closing

import numpy as np
import orjson
import pytest

from iobt_edge.cli.main import main
from iobt_edge.engine import Engine
from iobt_edge.events import SensorChange
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.protocol import State
from iobt_edge.store.store import Store
from tests.support.gateway import Gateway
from tests.support.importing import run_import

START = 1.7e9
ROWS, LAST_CHANGE = 500, 200
STEPS = np.array([19.4, 19.6, 19.8, 20.2, 20.4, 20.6])  # values recur, as in a real log of changes


def write_thermometer(path, repeats):
    """It goes quiet, while a meter goes on. With `repeats`, it sends its last value in each row."""
    rng, lines, temp = np.random.default_rng(0), ["time,meter.power,loft.temp,label"], 0.0
    changes = {0, *np.cumsum(rng.choice([2, 3, 5], 100)).tolist()} & {*range(LAST_CHANGE)}
    for row in range(ROWS):
        if row in changes:
            temp = 20.0 if row == max(changes) else rng.choice(STEPS[temp != STEPS])
        cell = f"{temp:.3f}" if repeats or row in changes else ""
        lines.append(f"{START + row},{rng.normal(500, 20):.1f},{cell},{'ab'[row // 10 % 2]}")
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("repeats", [False, True])
def test_a_quiet_sensor_is_stuck_only_if_it_repeats_its_value(tmp_path, capsys, repeats):
    path, out = write_thermometer(tmp_path / "log.csv", repeats), tmp_path / "lines"
    main(["audit", str(path)])
    assert ("is stuck at" in capsys.readouterr().out) == repeats

    main(["replay", str(path), "--out", str(out)])
    last = orjson.loads(out.read_bytes().splitlines()[-1])
    assert last["quarantined"] == (["loft"] if repeats else [])

    run_import(gateway := Gateway(tmp_path / "state"), path)
    assert np.isnan(imported(gateway, "loft.temp")[-1]) == repeats


def stored_blocks(gateway):
    with closing(Store.frozen(gateway.folder / "state.db")) as store:
        return list(store.frames("default"))


def imported(gateway, feature):
    """Its value in each stored example."""
    blocks = stored_blocks(gateway)
    return np.concatenate(
        [block.values[:, list(block.features).index(feature)] for block in blocks]
    )


def test_a_held_sensor_skips_its_first_probation_with_any_block_size(tmp_path):
    recording = Recording(write_thermometer(tmp_path / "log.csv", repeats=False))

    def changes(rows):
        engine = Engine(held=recording.held)
        blocks = (engine.feed(recording.features, *block[:2]) for block in recording.blocks(rows))
        return [event for events in blocks for event in events if isinstance(event, SensorChange)]

    assert changes(7) == (whole := changes(ROWS))
    assert [change.state for change in whole if change.sensor == "loft"] == [State.TRUSTED]


def examples(gateway):
    """By seconds from the start: the label, and the features."""
    return {
        round(row["time"] - START): (row["label"], dict(zip(block.features, values, strict=True)))
        for block in stored_blocks(gateway)
        for row, values in zip(block.examples, block.values.tolist(), strict=True)
    }


def import_text(folder, text, **options):
    folder.mkdir()
    (path := folder / "log.csv").write_text(text)
    run_import(gateway := Gateway(folder / "state"), path, options=ReadOptions(**options))
    return examples(gateway)


def test_an_import_learns_at_each_doubling_of_a_quiet_spell_what_every_period_would_give(tmp_path):
    changes = {0: "5,1,a", 3: "9,,", 40: ",0,b", 41: "2,,", 300: "7,1,a", 310: "1,,"}
    dense, held = [], ["", "", ""]
    for second in range(311):
        cells = changes.get(second, ",,").split(",")
        held = [new or old for new, old in zip(cells, held, strict=True)]
        dense.append(f"{START + second},{','.join(held)}")
    sparse, header = [f"{START + t},{row}" for t, row in changes.items()], "time,hob.w,door,label"

    log = import_text(tmp_path / "log", "\n".join([header, *sparse, ""]), empty="unchanged")
    every_period = import_text(tmp_path / "dense", "\n".join([header, *dense, ""]))

    quiet = [2, 5, 7, 11, 19, 35, 43, 45, 49, 57, 73, 105, 169, 297, 302, 304, 308]
    assert sorted(log) == sorted([*changes, *quiet])
    assert log[297][1]["hob.w.since_change"] == 256
    for second, (label, features) in log.items():
        assert label == every_period[second][0]
        assert features == pytest.approx(every_period[second][1], 1e-4, 1e-4, nan_ok=True)


def test_a_labelled_span_with_no_change_in_it_teaches(tmp_path):
    spans = tmp_path / "labels.csv"
    spans.write_text(f"start,end,class\n{START},{START + 1},a\n{START + 70},{START + 80},b\n")
    text = f"time,hob.w,door\n{START},5,1\n{START + 20},6,\n{START + 500},,0\n"
    learned = import_text(tmp_path / "log", text, empty="unchanged", label_file=spans)
    labels = {second: label for second, (label, _) in learned.items()}
    assert labels == {0: "a", 70: "b", 72: "b", 74: "b", 78: "b"}
