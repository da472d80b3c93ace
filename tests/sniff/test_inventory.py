import json

from tests.support.sniff import PLUG, PORCH, config_in


def test_json_has_one_line_for_each_message(sniff):
    messages = [
        PORCH | {"retain": True},
        {"topic": "zigbee2mqtt/porch/availability", "payload": "offline"},
        {"topic": "zigbee2mqtt/porch/set", "payload": '{"level": 1}'},
        {"topic": "zigbee2mqtt/porch", "payload": '{"broken'},
    ]
    status, output, _ = sniff(messages, "--preset", "zigbee2mqtt", "--json")
    assert status == 0
    assert list(map(json.loads, output.splitlines())) == [
        {"sensor": "porch", "readings": {"temperature": 3.5}},
        {"sensor": "porch", "online": False},
        {"ignore": True},
        {"ignore": True},
    ]


def test_presets_are_recognised_and_the_config_is_valid(sniff):
    unmatched = {"topic": "plant/[bold]\x1b[2J\nperiod = 9", "payload": "1"}
    _, output, _ = sniff([PORCH, PLUG, unmatched])
    for words in "temperature = 3.5", "linkquality", "no source", "[bold]":
        assert words in output
    assert "\x1b" not in output
    settings = config_in(output)
    assert [source.preset for source in settings.sources] == ["zigbee2mqtt", "tasmota"]
    assert settings.period == 1


def test_states_are_shown_by_their_words(sniff):
    payloads = [{"mode": "off"}, {"mode": "heat"}, {"mode": "off", "temp": 3}]
    messages = [{"topic": "zigbee2mqtt/v", "payload": payload} for payload in payloads]
    assert [*map(json.loads, sniff(messages, "--json")[1].splitlines())] == [
        {"sensor": "v", "readings": {"mode": 0}},
        {"sensor": "v", "states": {"mode": "heat"}},
        {"sensor": "v", "readings": {"mode": 0, "temp": 3}, "states": {"mode": "off"}},
    ]
    jobs = [{"topic": "zigbee2mqtt/v", "payload": {"job": f"job{n}"}} for n in range(30)]
    summary = sniff(messages + jobs)[1]
    assert "states    mode: off, heat\n  left out  job: it keeps giving new words" in summary
