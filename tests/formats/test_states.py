"""From a channel's words to features."""

import math
import random

import pytest

from iobt_edge.features.temporal.names import parent_among
from iobt_edge.formats.states import MAX_NOVELTY, MAX_STATES, ChannelStates, is_event, is_word
from iobt_edge.protocol import MAX_NAME_LENGTH, split_state, state_feature


def known(readings):
    return {name: value for name, value in readings.items() if not math.isnan(value)}


def test_a_switch_becomes_a_state_and_keeps_its_own_feature():
    mode = ChannelStates("mode")
    assert [known(mode.read(word)) for word in ("OFF", "heat", "off", "none", "unknown")] == [
        {"mode": 0},
        {"mode=OFF": 0, "mode=heat": 1},
        {"mode": 0, "mode=OFF": 1, "mode=heat": 0},
        {"mode=OFF": 0, "mode=heat": 0},
        {},
    ]


def test_a_word_among_numbers_is_missing():
    level = ChannelStates("level")
    assert [known(level.read(value)) for value in (3.5, "ERR")] == [{"level": 3.5}, {}]


@pytest.mark.parametrize(
    "text",
    ["2027-01-01T10:00", "0417031288E5", "10.0.0.7", "21 °C", "a" * 65, "a\nb", '{"a"}', "-"],
)
def test_text_that_is_no_state(text):
    assert not is_word(text)


def test_only_a_last_part_that_names_an_event_makes_one():
    names = "action", "left.click", "hvac_action", "action_rate"
    assert [*map(is_event, names)] == [True, True, False, False]


def test_a_long_cycle_is_a_state_and_endless_words_are_an_identifier():
    cycle, serial = ChannelStates("c"), ChannelStates("s")
    for step in range(300):
        cycle.learn(f"phase{step % 20}")
        serial.learn(f"job{step}")
    assert (len(cycle.features), serial.features, known(serial.read("job0"))) == (20, [], {})
    assert len(serial.words) == MAX_NOVELTY


def random_word(rng):
    parts = [
        "on",
        "Off",
        "é",
        "É",
        "水",
        ".",
        "=",
        "%",
        "%2E",
        " ",
        "a",
        "A",
        "7",
        ".mean_8s",
        "\0",
    ]
    return "".join(rng.choices(parts, k=rng.randint(1, 4)))


def test_any_word_comes_back_from_its_feature_and_is_not_taken_for_one_from_time():
    rng = random.Random(0)
    for _ in range(2000):
        channel, word = f"s.{random_word(rng)}", random_word(rng)
        feature = state_feature(channel, word)
        assert split_state(feature) == (channel, word)
        assert not parent_among(feature, {feature.rpartition(".")[0]})
        assert not split_state(f"{feature}.mean_8s")


def test_a_file_a_live_stream_and_a_restarted_one_agree():
    rng = random.Random(1)
    for _ in range(300):
        words = ["heat", *(random_word(rng) for _ in range(rng.choice([2, 8, 40]))), "unknown"]
        column = ["heat", *rng.choices(words, k=80)]
        in_file, live, restarted = (ChannelStates("c") for _ in range(3))
        for cell in column:
            in_file.learn(cell)
        assert len(in_file.words) <= MAX_STATES
        assert all(len(name) <= MAX_NAME_LENGTH for name in in_file.features)
        restarted.adopt(in_file.features)
        for cell in column:
            readings = known(live.read(cell))
            row = known(dict(zip(in_file.features, in_file.row(cell), strict=True)))
            assert sum(readings.values()) <= 1
            if not (in_file.is_identifier or live.is_identifier) and len(words) < MAX_NOVELTY:
                assert dict.fromkeys(row, 0) | readings == row == known(restarted.read(cell))
