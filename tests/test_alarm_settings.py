from argparse import Namespace

import pytest

from iobt_edge.cli.config import load_settings
from iobt_edge.settings import BadConfig, Settings

TWO_TASKS = "[tasks.door]\n[tasks.heat]\nlabel_from = 'a.b'\n"


def test_classes_are_spelt_as_labels_are_and_the_only_task_is_the_default():
    alarms = {"a": {"when": [3, 3.0, True, " x "], "raise_after": 0}}
    alarm = Settings(tasks={"door": {}}, alarms=alarms).alarms["a"]
    assert (alarm.task, alarm.when) == ("door", ("3", "true", "x"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("alarms.a = { raise_after = 1 }", "alarms.a: needs a condition"),
        ("alarms.a = { when = 'x' }", "alarms.a.raise_after: is needed: the seconds"),
        ("alarms.a = { when = 'x', raise_after = '5m' }", "with no unit (got '5m')"),
        ("alarms.a = { when = 'x', raise_after = -1 }", "greater than or equal to 0"),
        ("alarms.a = { when = 'x', raise_afer = 1 }", "did you mean raise_after?"),
        ("alarms.a = { when = 'x', for = 1 }", "alarms.a.for: no such setting"),
        ("alarms.a = { when = [['x']], raise_after = 1 }", "alarms.a.when: should be a class"),
        ("alarms.a = { when = '', raise_after = 1 }", "1 to 200 printable characters"),
        ("alarms.a = { when = 'x', above = 1, raise_after = 1 }", "keep one kind"),
        ("alarms.a = { above = 1, below = 2, raise_after = 1 }", "every number would raise it"),
        ("alarms.a = { above = nan, raise_after = 1 }", "finite"),
        ("alarms.a = { above = 1, raise_after = 1 }", "default predicts a class, so use when"),
        ("alarms.'a/b' = { when = 'x', raise_after = 1 }", "letters, digits"),
        ("[[alarms]]\nwhen = 'x'", "such as [alarms.pump]"),
        ("[alarms]\nwhen = 'x'", "go under [alarms.pump]"),
        ("raise_after = 1", "belongs under an alarm's table"),
        ("[task.door]", "did you mean tasks?"),
        (TWO_TASKS + "[alarms.a]\nwhen = 1\nraise_after = 1", "several: door, heat"),
        (TWO_TASKS + "[alarms.a]\ntask = 'dor'\nwhen = 1\nraise_after = 1", "no task 'dor', only"),
        (TWO_TASKS + "[alarms.a]\ntask = 'heat'\nwhen = 1\nraise_after = 1", "use above or below"),
        ("kind = 'x'\nalarms.a = { when = 'x', raise_after = 1 }", "site.toml: kind: "),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, text, words):
    (config := tmp_path / "site.toml").write_text(text)
    with pytest.raises(BadConfig) as refused:
        load_settings(Namespace(config=config))
    assert words in str(refused.value)
