"""Recordings whose empty cells mean "unchanged"."""

from contextlib import closing

import numpy as np
import orjson
import pytest

from iobt_edge.cli.main import main
from iobt_edge.engine import Engine
from iobt_edge.events import SensorChange
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.protocol import State
from iobt_edge.store.store import Store
from tests.support.gateway import Gateway
from tests.support.importing import run_import

START = 1.7e9
ROWS, LAST_CHANGE = 500, 200


def write_thermometer(path, repeats):
    """It goes quiet, while a meter goes on. With `repeats`, it sends its last value in each row."""
    rng, lines, temp = np.random.default_rng(0), ["time,meter.power,loft.temp,label"], 0.0
    changes = {0, *np.cumsum(rng.choice([2, 3, 5], 100)).tolist()} & {*range(LAST_CHANGE)}
    for row in range(ROWS):
        if row in changes:
            temp = 20.0 if row == max(changes) else rng.normal(20, 0.5)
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
