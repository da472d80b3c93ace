import argparse
import os
import re
import tomllib
from pathlib import Path

import pytest

from iobt_edge.cli.config import PREFIX, add_settings, load_settings
from iobt_edge.protocol import Kind, Refusal
from iobt_edge.settings import Settings, TaskSettings

EXAMPLE = Path(__file__).parents[2] / "configs" / "example.toml"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load settings from a file's text or bytes, flags, and variables named without the prefix."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        monkeypatch.delenv(name)

    def load(file=None, flags="", **variables):
        argv = flags.split()
        if file is not None:
            Path("site.toml").write_bytes(file.encode() if isinstance(file, str) else file)
            argv += ["--config", "site.toml"]
        for name, value in variables.items():
            monkeypatch.setenv(PREFIX + name, value)
        parser = argparse.ArgumentParser()
        add_settings(parser, "broker", "node", "state_dir", "period", "kind", "seed")
        return load_settings(parser.parse_args(argv))

    return load


@pytest.fixture
def refusal_text(load):
    def refusal_text(*args, **variables):
        with pytest.raises(Refusal) as refusal:
            load(*args, **variables)
        return str(refusal.value)

    return refusal_text


def test_flags_override_variables_which_override_the_file(load):
    settings = load("period = 1\nseed = 1\nhistory = 1", "--period 3", PERIOD="2", SEED="2")
    assert (settings.period, settings.seed, settings.history) == (3, 2, 1)


def test_a_variable_changes_one_setting_of_a_task_however_the_file_spells_it(load):
    settings = load("[tasks.Door]\nmembers = 4\nmemory = 512", TASKS__DOOR__MEMBERS="6")
    assert settings.tasks == {"Door": TaskSettings(members=6, memory=512)}


def test_an_empty_table_names_a_task(load):
    assert list(load("[tasks.door]\n[tasks.pump]").tasks) == ["door", "pump"]


def test_an_empty_variable_counts_as_unset(load):
    assert load("period = 5", PERIOD="").period == 5


def test_what_kubernetes_sets_for_a_service_of_our_name_is_no_mistake(load):
    names = "PORT PORT_9883_TCP PORT_9883_TCP_ADDR SERVICE_HOST SERVICE_PORT SERVICE_PORT_HTTP"
    injected = [prefix + name for name in names.split() for prefix in ("", "METRICS_")]
    assert load(**dict.fromkeys(injected, "tcp://10.0.0.1:9883")) == Settings()


def test_a_variable_can_name_the_file(load):
    Path("other.toml").write_text("kind = 'regression'")
    assert load(CONFIG="other.toml").kind is Kind.REGRESSION


def test_a_file_from_a_windows_editor_reads_the_same(load):
    text = "# Süd\nnode = 'süd'\n\n[tasks.door]\nmembers = 4\n"
    assert load(text.replace("\n", "\r\n").encode("utf-8-sig")) == load(text)


def test_the_example_gives_the_defaults(load):
    assert load(EXAMPLE.read_bytes()) == Settings()


def test_the_example_shows_every_setting_with_a_valid_value(load):
    uncommented = re.sub(r"(?m)^# (\w+ = )", r"\1", EXAMPLE.read_text())
    shown = tomllib.loads(uncommented)
    assert shown.keys() == Settings.model_fields.keys()
    assert shown["tasks"]["default"].keys() == TaskSettings.model_fields.keys()
    assert load(uncommented).node == shown["node"]


@pytest.mark.parametrize(
    ("file", "key", "fix"),
    [
        ("perod = 2", "perod", "did you mean period?"),
        ("PERIOD = 2", "PERIOD", "did you mean period?"),
        ("state-dir = '.'", "state-dir", "did you mean state_dir?"),
        ("xyz = 2", "xyz", "use one of alarms, broker, "),
        ("members = 2", "members", "belongs under a task's table"),
        ("[tasks.a]\nperiod = 2", "tasks.a.period", "belongs at the top of the file"),
        ("[tasks.a]\nmembrs = 2", "tasks.a.membrs", "did you mean members?"),
        ("[tasks]\nmembers = 2", "tasks.members", "go under [tasks.default]"),
        ("[[tasks]]\nmembers = 2", "tasks", "should be a table"),
        ("[tasks.'a/b']", "tasks.a/b", "letters, digits"),
        ("[tasks.a]\nmembers = 2\ntolerates = 2", "tasks.a", "raise members or lower tolerates"),
        ("[sensors.a]\nwindw = 2", "sensors.a.windw", "did you mean window?"),
        ("[sensors.a]\ngroups = ['fft']", "sensors.a.groups #1", "'frequency'"),
        ("[sensors]\noff = true", "sensors.off", "go under [sensors.pump]"),
        ("off = true", "off", "belongs under a sensor's table"),
        ("groups = 'cross'", "groups", "should be a list"),
        ("[tasks.a]\ncontext = 'a/#'", "tasks.a.context", "no + or #"),
        ("[[sources]]\npreset = 'tasmota'\n[[sources]]", "sources #2", "needs a topic"),
        ("period = 0", "period", "greater than or equal to 0.001 (got 0)"),
        ("period = nan", "period", "finite"),
        ("kind = 'classes'", "kind", "'classification' or 'regression'"),
        ("http = '9883'", "http", "HOST:PORT"),
        ("mqtt_version = 4", "mqtt_version", "'3.1.1' or '5'"),
        ("node = 7", "node", "in quotes"),
        ("broker = 'localhost'", "broker", "mqtt://HOST:PORT"),
        ("seed = 1\nperiod = 0,5\n", "period", "line 2"),
        ("node = gateway", "node", "straight quotes"),
    ],
)
def test_a_mistake_in_the_file_names_the_file_the_key_and_the_fix(refusal_text, file, key, fix):
    message = refusal_text(file)
    assert re.match(rf"site\.toml: {re.escape(key)}[: ]", message)
    assert fix in message


def test_every_mistake_is_listed_with_the_source_that_is_in_force(refusal_text):
    lines = refusal_text("period = 1\nseed = 1\nhistory = 0", "--seed x", PERIOD="2s", NOED="a")
    assert {line.strip().rsplit(": ", 1)[0] for line in lines.splitlines()} == {
        "site.toml: history",
        "--seed: seed",
        "IOBT_EDGE_PERIOD: period",
        "IOBT_EDGE_NOED: noed",
    }


def test_an_unreadable_file_is_refused_by_name(refusal_text):
    assert refusal_text(flags="--config gone.toml").startswith("gone.toml: cannot read")
    assert "save it as UTF-8" in refusal_text("period = 1".encode("utf-16"))


@pytest.mark.parametrize(
    "file",
    [
        "broker = 'mqtt://me:hunter2@host:port'",
        "broker = 'mqtt://me:hunter2'",
        "broker = mqtt://me:hunter2@host",
        "broker = ['mqtt://me:hunter2@host']",
        "[broker]\npassword = 'hunter2'",
        "brokr = 'mqtt://me:hunter2@host'",
        "password = 'hunter2'",
        "node = 'mqtt://me:hunter2@host'",
    ],
)
def test_no_message_shows_a_password(refusal_text, file):
    assert "hunter2" not in refusal_text(file)
