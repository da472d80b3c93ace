from argparse import Namespace

import pytest

from iobt_edge.cli.config import load_settings
from iobt_edge.daemon.commands.reload import differences, reread, with_live_changes
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings


def test_only_live_settings_change_and_the_rest_are_named():
    running = Settings(tasks={"door": {}, "old": {}})
    wanted = Settings(
        period=2, signed_labels=True, tasks={"door": {"members": 4, "memory": 512}, "new": {}}
    )
    settings = with_live_changes(running, wanted)
    assert differences(running, settings) == ["signed_labels", "tasks.door.members"]
    assert differences(settings, wanted) == [
        "period",
        "tasks.door.memory",
        "tasks.old",
        "tasks.new",
    ]


def test_an_alarm_changes_at_once_unless_its_task_needs_a_restart():
    def alarm(task, **condition):
        return {"task": task, "raise_after": 1, **condition}

    tasks = {"door": {}, "heat": {}}
    running = Settings(tasks=tasks, alarms={"a": alarm("door", when=1), "b": alarm("heat", when=1)})
    wanted = Settings(
        tasks=tasks | {"heat": {"kind": "regression"}, "new": {}},
        alarms={"b": alarm("heat", above=1), "c": alarm("new", when=1), "d": alarm("door", when=1)},
    )
    settings = with_live_changes(running, wanted)
    assert differences(running, settings) == ["alarms.a", "alarms.d"]
    assert differences(settings, wanted)[-2:] == ["alarms.b", "alarms.c"]
    assert settings.alarms["b"] == running.alarms["b"]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('period = "hunter2"', "(period)"),
        ('[tasks.hunter2]\nmembers = "hunter2"', "(tasks)"),
        ('broker = "mqtt://user:hunter2/@host"', "(broker)"),
        ("period = 1\nhunter2\n", "(line 2)"),
        ("hunter2 = 1", "cannot be used"),
    ],
)
def test_a_mistake_is_placed_but_never_quoted(tmp_path, text, place):
    config = tmp_path / "config.toml"
    config.write_text(text)
    with pytest.raises(Refusal) as refused:
        reread(lambda: load_settings(Namespace(config=config)))
    assert place in str(refused.value)
    assert "hunter2" not in str(refused.value)
