import sys

import pytest

from iobt_edge.formats.devices import decoder_for
from iobt_edge.formats.devices.field_filter import MISSING
from iobt_edge.formats.devices.messages import Ignored, Presence, Reply, Unavailable
from iobt_edge.formats.devices.sparkplug import LATE_WILL, REBIRTH_INTERVAL, SparkplugDecoder
from iobt_edge.formats.devices.sparkplug_schema import Payload
from iobt_edge.protocol import Refusal
from iobt_edge.sources import Source

INT8, INT16, INT32, INT64, UINT32, DOUBLE, BOOLEAN, DATETIME = 1, 2, 3, 4, 7, 10, 11, 13
NOW = 1_800_000_000_000
LEVEL = {"name": b"Tank/Level", "alias": 1, "datatype": INT16, "int_value": 5}
BY_ALIAS = {"alias": 1, "int_value": 6}


def packed(*metrics, **fields):
    return Payload(metrics=metrics, timestamp=NOW, **fields).SerializeToString()


def bd_seq(number):
    return {"name": b"bdSeq", "datatype": INT64, "long_value": number}


@pytest.fixture
def decode(listen):
    """A source that has heard the birth of node g/n."""
    decode = listen(preset="sparkplug-b")
    rebirth = {"name": b"Node Control/Rebirth", "datatype": BOOLEAN, "boolean_value": False}
    birth = decode("spBv1.0/g/NBIRTH/n", packed(bd_seq(3), rebirth, LEVEL))
    assert (birth.sensor, birth.time, birth.readings) == ("g/n", NOW / 1000, {"Tank/Level": 5})
    return decode


def test_the_schema_reads_bytes_laid_out_by_the_specification(listen):
    name, float_type, one_and_a_half = b"\x0a\x01a", b"\x20\x09", b"\x65\x00\x00\xc0\x3f"
    payload = b"\x12\x0a" + name + float_type + one_and_a_half
    assert listen(preset="sparkplug-b")("spBv1.0/g/NBIRTH/n", payload).readings == {"a": 1.5}


@pytest.mark.parametrize(
    ("datatype", "value", "expected"),
    [
        (INT8, {"int_value": 0xFE}, -2),
        (INT8, {"int_value": 0xFFFF_FFFE}, -2),
        (INT16, {"int_value": 0x7FFF}, 32_767),
        (INT32, {"int_value": 0x8000_0000}, -(2**31)),
        (INT64, {"long_value": 2**64 - 2}, -2),
        (UINT32, {"int_value": 0xFFFF_FFFE}, 2**32 - 2),
        (DOUBLE, {"double_value": -0.5}, -0.5),
        (BOOLEAN, {"boolean_value": True}, 1),
    ],
)
@pytest.mark.parametrize("identity", [{"alias": 9}, {"name": b"x"}])
def test_data_takes_its_name_and_sign_from_the_birth(decode, identity, datatype, value, expected):
    decode("spBv1.0/g/DBIRTH/n/d", packed({"name": b"x", "alias": 9, "datatype": datatype}))
    report = decode("spBv1.0/g/DDATA/n/d", packed(identity | value))
    assert (report.sensor, report.via, report.readings) == ("g/n/d", "g/n", {"x": expected})


def test_null_historical_and_other_types_are_not_readings(decode):
    metrics = [
        {"alias": 1, "is_null": True},
        {"name": b"old", "datatype": DOUBLE, "double_value": 1, "is_historical": True},
        {"name": b"serviced", "datatype": DATETIME, "long_value": NOW},
    ]
    report = decode("spBv1.0/g/NDATA/n", packed(*metrics))
    assert report.readings == {}
    assert report.skipped.keys() == {"Tank/Level", "old", "serviced"}
    assert report.skipped["Tank/Level"] == MISSING


def test_metrics_of_different_times_come_oldest_first(decode):
    metrics = [{"alias": 1, "int_value": n, "timestamp": NOW + n} for n in (2, 1)]
    reports = decode.all("spBv1.0/g/NDATA/n", packed(*metrics))
    assert [report.readings["Tank/Level"] for report in reports] == [1, 2]


def test_the_death_that_matches_the_birth_counts_and_an_earlier_one_does_not(decode):
    assert isinstance(decode("spBv1.0/g/NDEATH/n", packed(bd_seq(2))), Ignored)
    assert decode("spBv1.0/g/DDEATH/n/d", packed()) == Presence("g/n/d", False)
    assert decode("spBv1.0/g/NDEATH/n", packed(bd_seq(3))) == Presence("g/n", False)


def test_a_new_birth_voids_the_old_aliases(decode):
    decode("spBv1.0/g/NBIRTH/n", packed(bd_seq(4)))
    outdated, said = decode.all("spBv1.0/g/NDATA/n", packed(BY_ALIAS))
    assert outdated == Unavailable("g/n")
    assert "rebirth = true" in said.why


@pytest.mark.parametrize(
    ("births", "death", "counts"),
    [([3], 4, True), ([255], 0, True), ([0], 255, False), ([40, 0], 40, False), ([3, 3], 3, True)],
)
def test_a_death_counts_unless_its_connection_came_before_the_birth(listen, births, death, counts):
    decode = listen(preset="sparkplug-b")
    for number in births:
        decode("spBv1.0/g/NBIRTH/n", packed(bd_seq(number)))
    assert (decode("spBv1.0/g/NDEATH/n", packed(bd_seq(death))) == Presence("g/n", False)) == counts


@pytest.mark.parametrize(("seq", "later"), [(9, 0), (1, LATE_WILL)])
def test_a_node_that_restarted_unseen_may_die_with_a_lower_number(seq, later):
    now = 0.0
    decoder = SparkplugDecoder(Source(preset="sparkplug-b"), clock=lambda: now)
    decoder.decode("spBv1.0/g/NBIRTH/n", packed(bd_seq(3), LEVEL, seq=0))
    decoder.decode("spBv1.0/g/NDATA/n", packed(LEVEL, seq=seq))
    now += later
    assert isinstance(decoder.decode("spBv1.0/g/NDEATH/n", packed(bd_seq(0)), True)[0], Ignored)
    assert decoder.decode("spBv1.0/g/NDEATH/n", packed(bd_seq(0))) == [Presence("g/n", False)]


@pytest.mark.parametrize("seq", [1, 2, 7])
def test_after_a_gap_names_are_read_but_aliases_wait_for_a_birth(listen, seq):
    decode = listen(preset="sparkplug-b")
    decode("spBv1.0/g/DBIRTH/n/d", packed(LEVEL, seq=2))
    later = Payload(metrics=[BY_ALIAS], timestamp=NOW + 1, seq=seq).SerializeToString()
    outdated, ignored = decode.all("spBv1.0/g/DDATA/n/d", later)
    assert (outdated, type(ignored)) == (Unavailable("g/n/d"), Ignored)
    by_name = packed({"name": b"Tank/Level", "int_value": 0xFFFF}, seq=seq + 1)
    assert decode("spBv1.0/g/DDATA/n/d", by_name).readings == {"Tank/Level": -1}
    decode("spBv1.0/g/DBIRTH/n/d", packed(LEVEL | {"name": b"Flow"}, seq=seq + 2))
    assert decode("spBv1.0/g/DDATA/n/d", packed(BY_ALIAS, seq=seq + 3)).readings == {"Flow": 6}


@pytest.mark.parametrize(("topic", "retain"), [("spBv1.0/g/+/n/d", False), ("spBv1.0/#", True)])
def test_a_narrow_filter_or_a_retained_birth_makes_no_gap(topic, retain):
    decoder = decoder_for(Source(preset="sparkplug-b", topic=topic))
    decoder.decode("spBv1.0/g/DBIRTH/n/d", packed(LEVEL, seq=1), retain)
    (report,) = decoder.decode("spBv1.0/g/DDATA/n/d", packed(BY_ALIAS, seq=50))
    assert report.readings == {"Tank/Level": 6}


@pytest.mark.parametrize(
    ("quality", "good"), [(192, True), (0, False), (500, False), (2**31, False)]
)
def test_only_a_value_of_good_quality_is_a_reading(decode, quality, good):
    properties = {
        "keys": [b"engHigh", b"Quality"],
        "values": [{"int_value": 9}, {"int_value": quality}],
    }
    report = decode("spBv1.0/g/NDATA/n", packed(BY_ALIAS | {"properties": properties}))
    assert (report.readings, report.void) == (
        ({"Tank/Level": 6}, []) if good else ({}, ["Tank/Level"])
    )


def test_rebirth_is_requested_once_in_a_while_and_never_for_a_retained_message():
    now = 0.0
    decoder = SparkplugDecoder(Source(preset="sparkplug-b", rebirth=True), clock=lambda: now)

    def requests(retain=False):
        said = decoder.decode("spBv1.0/g/DDATA/n/d", packed({"alias": 1, "int_value": 6}), retain)
        return [each for each in said if isinstance(each, Reply)]

    assert not requests(retain=True)
    (request,) = requests()
    (metric,) = Payload.FromString(request.payload).metrics
    assert request.topic == "spBv1.0/g/NCMD/n"
    assert (metric.name, metric.boolean_value) == (b"Node Control/Rebirth", True)
    now += REBIRTH_INTERVAL - 1
    assert not requests()
    now += 1
    assert requests()


def test_a_gap_in_the_sequence_asks_for_a_rebirth_but_wrapping_round_does_not(listen):
    decode = listen(preset="sparkplug-b", rebirth=True)
    decode("spBv1.0/g/NBIRTH/n", packed(LEVEL, seq=255))
    said = [decode.all("spBv1.0/g/NDATA/n", packed(LEVEL, seq=seq))[-1] for seq in (0, 0, 2)]
    assert [isinstance(each, Reply) for each in said] == [False, False, True]


@pytest.mark.parametrize("topic", ["spBv1.0/g/NCMD/n", "spBv1.0/STATE/scada", "spBv1.0/g/DDATA/n"])
def test_commands_and_hosts_are_ignored(decode, topic):
    assert isinstance(decode(topic, packed(LEVEL)), Ignored)


def test_without_protobuf_the_error_names_the_extra(monkeypatch):
    for module in ("sparkplug", "sparkplug_schema"):
        monkeypatch.delitem(sys.modules, f"iobt_edge.formats.devices.{module}")
    monkeypatch.setitem(sys.modules, "google.protobuf", None)
    with pytest.raises(Refusal, match=r"pip install .\.\[sparkplug\]"):
        decoder_for(Source(preset="sparkplug-b"))
