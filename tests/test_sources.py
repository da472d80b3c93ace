import re
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from iobt_edge.settings import Settings
from iobt_edge.sources import PRESETS, Source

MANUAL = (Path(__file__).parents[1] / "docs" / "devices.md").read_text()


@pytest.mark.parametrize(
    ("keys", "filters"),
    [
        ({"preset": "Shelly-Gen2"}, ("+/events/rpc", "+/online")),
        ({"preset": "tasmota", "topic": "+/tele/#"}, ("+/tele/#",)),
        ({"preset": "zigbee2mqtt", "base": "z2m/"}, ("z2m/#",)),
        ({"topic": "p/{m}/d/{channel...}", "online": "p/{m}/up"}, ("p/+/d/#", "p/+/up")),
    ],
)
def test_a_source_knows_what_to_subscribe_to(keys, filters):
    assert Source(**keys).filters == filters


@pytest.mark.parametrize(
    ("lines", "key", "fix"),
    [
        ("preset = 'shelly'", "preset", "did you mean shelly-gen2?"),
        ("preset = 'xyz'", "preset", "use one of native, "),
        ("topics = 'a'", "topics", "did you mean topic?"),
        ("", "topic", "or a preset"),
        ("preset = 'senml'", "topic", 'topic = "'),
        ("topic = 'a/#/b'", "topic", "use + or {name}"),
        ("topic = 'a/b+'", "topic", "whole level"),
        ("topic = 'a/*'", "topic", "use +"),
        ("topic = 'a/{m}/{m}'", "topic", "rename"),
        ("topic = 'a'\nname = '{m'", "name", "needs a field and a }"),
        ("topic = 'a'\nskip = 3", "skip", "a list"),
        ("topic = 'a'\nclock = 'payload'", "clock", 'time = "'),
        ("topic = 'a/{m}'\nonline = 'b/{n}'", "online", "name them alike"),
        ("preset = 'esphome'\nclock = 'payload'", "clock", "remove clock"),
        ("preset = 'tasmota'\nrebirth = true", "rebirth", "only for sparkplug-b"),
        ("preset = 'native'\nbase = 'a'\ntopic = 'b/#'", "base", "a/#"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(lines, key, fix):
    with pytest.raises(ValidationError) as caught:
        Settings.model_validate(tomllib.loads(f"[[sources]]\n{lines}"))
    (error,) = caught.value.errors()
    assert key in f"{error['loc']} {error['msg']}"
    assert fix in error["msg"]


def test_single_brackets_are_explained():
    with pytest.raises(ValidationError, match="double brackets"):
        Settings.model_validate(tomllib.loads("[sources]\npreset = 'tasmota'"))


def test_the_manual_has_every_preset_and_key_and_its_examples_are_valid():
    assert [name for name in [*PRESETS, *Source.model_fields] if f"`{name}`" not in MANUAL] == []
    examples = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
    assert examples
    assert all(Settings.model_validate(tomllib.loads(example)).sources for example in examples)
