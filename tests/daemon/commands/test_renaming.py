"""`rename-sensor`."""

import pytest

from iobt_edge.events import SensorExpiry
from iobt_edge.protocol import Refusal
from iobt_edge.settings import TaskSettings
from tests.support import gateway as site
from tests.support.gateway import Gateway


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(300, labels=True)
    return gateway


@pytest.fixture
def rename_device(monkeypatch):
    def rename(old, new):
        noise = {new if name == old else name: each for name, each in site.NOISE.items()}
        monkeypatch.setattr(site, "NOISE", noise)

    return rename


def frames_with(gateway, sensor):
    return sum(f"{sensor}.level" in readings for _, readings in gateway.stored())


def checked(gateway):
    return {each.feature.partition(".")[0] for each in gateway.engine.checkability()}


def test_a_renamed_sensor_keeps_its_teaching_and_trust_and_can_be_renamed_back(
    gateway, rename_device
):
    gateway.command("pin", sensor="best")
    result = gateway.command("rename-sensor", old="best", new="door")
    assert (result["old"], result["new"], result["frames"]) == ("best", "door", 300)
    assert [e.sensor for e in gateway.events if isinstance(e, SensorExpiry)] == ["best"]
    rename_device("best", "door")
    gateway = gateway.restarted(politely=False)
    gateway.faults = dict.fromkeys("bcd", lambda _: None)
    assert "door" in checked(gateway)
    assert gateway.accuracy() == 1
    assert (gateway.state("door")["state"], gateway.state("door")["decision"]) == ("trusted", "pin")
    gateway.command("rename-sensor", old="door", new="best")
    assert (frames_with(gateway, "best"), frames_with(gateway, "door")) == (300, 0)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_faulty_sensor_is_merged_into_one_that_already_reports(gateway, rename_device, replaced):
    gateway.command("quarantine", sensor="best")
    gateway.live(20, labels=True)
    rename_device("best", "door")
    gateway.live(20)
    gateway.live(10, labels=True)
    undo = gateway.command("rename-sensor", old="best", new="door", replaced=replaced)["undo"]
    gateway.live(20)
    assert frames_with(gateway, "door") == 310
    assert {each["sensor"] for each in gateway.command("sensors")} == {"door", "b", "c", "d"}
    assert gateway.state("door")["state"] == ("trusted" if replaced else "quarantined")
    gateway.command("restore", name=undo)
    assert (frames_with(gateway, "best"), frames_with(gateway, "door")) == (300, 10)


def test_a_rename_does_not_end_a_fault(gateway, rename_device):
    gateway.live(300)
    gateway.faults = dict.fromkeys("be", lambda level: level + 3)
    gateway.live(120)
    assert gateway.state("b")["state"] == "quarantined"
    rename_device("b", "e")
    gateway.command("rename-sensor", old="b", new="e")
    gateway.live(80)
    assert gateway.state("e")["state"] == "quarantined"
    assert gateway.state("e")["reason"].startswith("e.level")


def test_a_virtual_sensor_gets_its_examples_back_when_its_source_is_renamed(tmp_path):
    gateway = Gateway(tmp_path, tasks={"default": TaskSettings(label_from="b.level")})
    gateway.live(40)
    for old, new, cause in [
        ("b", "e", "bad_config"),
        ("e", "f", "unknown_sensor"),
        ("c", "c", "bad_name"),
        ("c", "@clock", "bad_name"),
    ]:
        with pytest.raises(Refusal) as raised:
            gateway.command("rename-sensor", old=old, new=new)
        assert raised.value.cause == cause
    gateway = gateway.restarted(tasks={"default": TaskSettings(label_from="e.level")})
    assert gateway.task()["frames"] == 0
    gateway.command("rename-sensor", old="b", new="e")
    assert gateway.task()["frames"] == 40
