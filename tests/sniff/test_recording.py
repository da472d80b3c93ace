import csv

import numpy as np
import pytest

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.protocol import split_feature
from tests.support.sniff import PLUG, PORCH


def test_a_saved_recording_holds_on_change_values_and_keeps_names_as_text(sniff, tmp_path):
    formula = PORCH | {"topic": "zigbee2mqtt/=1,a.b"}
    will = {"topic": "zigbee2mqtt/bridge/state", "payload": "offline"}
    saved = tmp_path / "site.csv"
    sniff([formula, PLUG, will, PORCH | {"retain": True}], "--save", saved)
    header = next(csv.reader(saved.read_text().splitlines()))
    assert not [name for name in header if name.startswith("=")]
    recording = Recording(saved)
    assert list(map(split_feature, recording.features)) == [
        ("=1,a.b", "temperature"),
        ("plug", "ENERGY.Power"),
    ]
    (block,) = recording.blocks()
    np.testing.assert_array_equal(block.values[:, 0], [3.5, 3.5, np.nan])


@pytest.mark.parametrize("apart", [0.7, 1, 1.3])
def test_samples_are_saved_a_row_each_and_evenly_despite_jitter(sniff, tmp_path, apart):
    block = {"topic": "sensors/motor", "payload": {"rate": 64, "x": list(range(64))}}
    _, _, errors = sniff([block, block], "--save", tmp_path / "motor.csv", "--period", apart)
    (rows,) = Recording(tmp_path / "motor.csv").blocks()
    assert rows.values[:, 0].tolist() == [*range(64), *range(64)]
    np.testing.assert_allclose(np.diff(rows.times), 1 / 64)
    assert "--window" in errors


def test_the_input_is_never_overwritten(sniff, tmp_path):
    (tmp_path / "alias").symlink_to(tmp_path / "messages.jsonl")
    status, _, errors = sniff([PORCH], "--save", tmp_path / "alias")
    assert (status, "overwrite" in errors) == (2, True)
    assert "porch" in (tmp_path / "messages.jsonl").read_text()
