import argparse

import pytest

from iobt_edge.cli.recordings import add_recording, open_labelled
from iobt_edge.settings import Settings

LABEL = "select.home_kitchen_label"
OWN = ["sensor.home_kitchen_prediction", "binary_sensor.home_kitchen_is_busy"]
ENTITIES = ["sensor.hob_power", *OWN, LABEL]
HISTORY = "entity_id,state,last_changed\n" + "".join(
    f"{entity},{n % 2},2025-03-14T08:0{n}:00Z\n" for entity in ENTITIES for n in range(4)
)
WIDE = ",".join(ENTITIES) + "\n0,0,0,0\n1,1,1,1\n"


@pytest.mark.parametrize("content", [HISTORY, WIDE], ids=["history", "wide"])
def test_the_daemons_own_entities_are_no_sensors_but_may_be_the_label(tmp_path, capsys, content):
    (path := tmp_path / "history.csv").write_text(content)
    add_recording(parser := argparse.ArgumentParser())
    args = parser.parse_args([str(path), "--label", LABEL])
    recording = open_labelled(args, Settings(node="home", tasks={"kitchen": {}}))
    assert recording.features == ("hob_power",)
    said = capsys.readouterr().out
    assert all(f"{entity} (the daemon's own entity)" in said for entity in OWN)
