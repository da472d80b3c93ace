import pytest

from iobt_edge.formats.devices.messages import Ignored
from iobt_edge.protocol import Refusal


@pytest.fixture
def decode(listen):
    return listen(preset="senml", topic="packs/#")


def test_base_fields_carry_forward_until_replaced(decode):
    pack = [
        {"bn": "well/", "bt": 1_800_000_000, "bv": 100, "n": "cm", "v": 2},
        {"n": "cm", "t": -10, "v": 1},
        {"n": "lid", "vb": False},
        {"n": "site", "vs": "north"},
        {"n": "pumped", "s": 900},
        {"bn": "tank:", "bv": 0, "u": "Cel", "t": 5, "v": 8},
    ]
    assert [
        (r.sensor, r.time - 1_800_000_000, r.readings) for r in decode.all("packs/a", pack)
    ] == [
        ("well", -10, {"cm": 101}),
        ("well", 0, {"cm": 102, "lid": 0}),
        ("tank", 5, {"Cel": 8}),
    ]


def test_a_string_is_a_word(decode):
    assert decode("packs/a", [{"n": "mode", "vs": "heat"}]).words == {"mode": "heat"}


def test_relative_times_give_the_order_but_no_time(decode):
    reports = decode.all("packs/a", [{"n": "cm", "v": 2}, {"n": "cm", "t": -5, "v": 1}])
    assert [(r.sensor, r.time, r.key, r.readings["cm"]) for r in reports] == [
        ("packs/a", None, None, 1),
        ("packs/a", None, None, 2),
    ]


@pytest.mark.parametrize("extra", [{"gain_": 2}, {"bver": 11}])
def test_a_pack_that_must_be_understood_is_not_guessed_at(decode, extra):
    assert isinstance(decode("packs/a", [{"n": "a", "v": 1}, {"n": "b", "v": 1} | extra]), Ignored)


@pytest.mark.parametrize("pack", [{"v": 1}, [1], [{"n": 1, "v": 1}], [{"v": 1, "t": "noon"}]])
def test_what_is_not_a_pack_is_refused(decode, pack):
    with pytest.raises(Refusal, match="SenML"):
        decode("packs/a", pack)
