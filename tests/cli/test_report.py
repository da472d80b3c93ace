import argparse
import html
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from iobt_edge.cli.config import load_settings
from iobt_edge.cli.main import main
from iobt_edge.protocol import Criterion, Kind
from iobt_edge.settings import SensorSettings
from tests.support.browser import chromium, visit
from tests.support.timed_recordings import write_recording, write_spread_recording

ODD = '</pre><img src=x> $\\a$ "q" {{1}} é'


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(label, time=None, **columns):
    write_recording(Path("site.csv"), columns, label, time)


def noisy(signal, noise=0.1, seed=0):
    return signal + np.random.default_rng(seed).normal(0, noise, len(signal))


def report(*arguments):
    assert main(["report", "site.csv", *arguments]) == 0
    return Path("report.html").read_text(encoding="utf-8")


def loaded(config):
    Path("site.toml").write_text(config, encoding="utf-8")
    return load_settings(argparse.Namespace(config="site.toml"))


def settings_in(page):
    return loaded(html.unescape(re.search(r'<pre id="config">(.*?)</pre>', page, re.S)[1]))


def test_a_reader_with_no_script_or_network_is_told_what_to_keep_and_what_may_fail():
    """Only `door` tells one half of the class; either twin tells the other."""
    # In a fixed cycle of classes, a twin's past would tell both halves.
    truth = np.repeat([0, 1, 2, 3, *np.random.default_rng(0).permutation(124) % 4], 5)
    record(
        time=np.arange(640) * 30,
        **{"door.x": noisy(truth % 2), f"{ODD}.<img src=y>.x": noisy(0 * truth, seed=1)},
        **{"left.x": noisy(truth // 2, seed=2), "right.x": noisy(truth // 2, seed=3)},
        label=np.array(["a", "b", "c", ODD])[truth],
    )
    report("--method", "JMI")
    phone = {"viewport": {"width": 360, "height": 700}, "java_script_enabled": False}
    with (
        chromium() as browser,
        visit(browser, Path("report.html").resolve().as_uri(), **phone) as tab,
    ):
        answer = tab.inner_text("#answer")
        assert "Keep 3 of the 4 sensors" in answer
        assert "Look after door:" in answer
        assert re.search("Any one of (left and right|right and left) may fail", answer)
        assert float(re.search(r"Expect a score of (\S+)", answer)[1]) > 0.95
        name, _, regrown, _ = tab.locator("#losses tbody tr").first.inner_text().split()
        assert (name, float(regrown)) == ("door", pytest.approx(0.5, abs=0.1))
        assert tab.locator("#confusion bdi").all_text_contents() == ["a", "b", "c", ODD]
        assert tab.locator("svg").count() == 5
        assert tab.locator("script, link, [src]").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        settings = loaded(tab.text_content("#config"))

        assert "With 2 sensors, the score is within the noise" in answer
        assert "a sensor which fails has a stand-in" in answer
        assert "Rows are 30\N{NO-BREAK SPACE}s apart" in tab.inner_text("body")

        folded = tab.locator("details > :not(summary)")
        shown = "all => all.map(each => each.checkVisibility())"
        assert folded.evaluate_all(shown) == [False] * 3
        tab.set_viewport_size({"width": 700, "height": 1000})  # a sheet of A4, less its margins
        tab.emulate_media(media="print")
        assert folded.evaluate_all(shown) == [True] * 3
        too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        assert tab.locator(".scroll, pre").evaluate_all(too_wide) == 0
    assert (settings.kind, settings.period, settings.window) == (Kind.CLASSIFICATION, 30, None)
    assert settings.tasks["default"].method is Criterion.JMI
    assert settings.sensors == {ODD: SensorSettings(off=True)}


def test_a_number_from_windows_gets_a_config_with_the_given_settings_but_no_password():
    level = np.repeat([1.0, 2, 3, 4] * 4, 100)
    waves = {"a.x": noisy(level), "b.x": noisy(level, seed=1), "idle.x": noisy(0 * level, seed=2)}
    record(time=np.arange(1600) / 20, **waves, **{"spare.x": level}, label=level)
    given = loaded(
        'broker = "mqtt://me:hunter2@hub"\ngroups = ["statistical"]\nranges."a.*" = [-9, 9]\n'
        'sensors.spare.off = true\ntasks."tank.level" = { members = 3, kind = "regression" }'
    )
    page = report("--config", "site.toml", "--window", "1", "--period", "0.5", "--view", "lda")
    assert "Predicted against true" in page
    assert "hunter2" not in page
    settings = settings_in(page)
    assert (settings.kind_of("tank.level"), settings.period, settings.window) == (
        "regression",
        0.5,
        1,
    )
    assert (settings.groups, settings.ranges) == (given.groups, given.ranges)
    assert settings.tasks["tank.level"].members == 3
    assert {name for name, sensor in settings.sensors.items() if sensor.off} == {"idle", "spare"}


def test_a_sensor_whose_spread_tells_is_kept_and_the_config_gives_a_replay_the_same_feature(capsys):
    write_spread_recording(Path("site.csv"))
    page = report()
    assert float(re.search(r"Expect a score of (\S+)", page)[1]) > 0.85
    best = re.search(r"<bdi>x\.<wbr>(spread_\w+)</bdi>", page)[1]
    settings = settings_in(page)
    assert settings.period == 30
    assert "pump" not in settings.sensors
    assert main(["replay", "site.csv", "--config", "site.toml"]) == 0
    assert f"pump.x.{best}" in capsys.readouterr().out


def test_the_clock_can_tell_the_class_but_is_no_sensor_to_keep_or_switch_off():
    hours = np.arange(20 * 48) / 2
    at_work, door = abs(hours % 24 - 13) < 4, np.random.default_rng(0).integers(2, size=len(hours))
    columns = {"door.x": noisy(door), "twin.x": noisy(door, seed=1)}
    record(time=1_700_006_400 + 3600 * hours, **columns, label=2 * at_work + door)
    page = report()
    assert "@clock.time_of_day" in page
    assert float(re.search(r"Expect a score of (\S+)", page)[1]) > 0.9
    assert "Keep all 2 sensors" in page
    assert not settings_in(page).sensors


def test_numbered_classes_keep_their_numbers_and_rows_with_no_times_are_given_none():
    truth = np.tile([2, 0, 3, 1], 30)
    record(**{"a.x": noisy(truth)}, label=truth)
    page = report("--period", "5")
    confusion = re.search(r'id="confusion">(.*?)</table>', page, re.S)[1]
    cells = re.sub("<.*?>", " ", confusion).split()
    assert cells == [*"0123", "0", "100", "1", "100", "2", "100", "3", "100"]
    scatter = re.search(r'class="pair view">(.*?)</ul>', page, re.S)[1]
    assert re.findall(r">(\w+)</(?:text|span|bdi)>", scatter) == [*"0123", *"0123"]
    assert "Rows are" not in page
    assert "5\N{NO-BREAK SPACE}s is assumed" in page
    assert 'id="fewer"' not in page


def test_noise_with_a_few_long_runs_of_labels_supports_no_plan():
    columns = {f"s{seed}.x": noisy(np.zeros(2400), seed=seed) for seed in range(4)}
    record(time=range(2400), **columns, label=np.arange(2400) // 600 % 2)
    assert "does not support a plan" in report()


def test_an_uninformative_recording_says_so_and_switches_nothing_off():
    record(a=[1] * 40, b=[2] * 40, label=["on", "off"] * 20)
    page = report()
    assert "does not support a plan" in page
    assert not settings_in(page).sensors


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--out link.csv", "would overwrite the recording"),
        ("--out nowhere/page.html", "a folder that exists"),
        ("--method lasso", "the daemon cannot run lasso"),
        ("", "pip install '.[plan]'"),
    ],
)
def test_a_mistake_or_a_missing_extra_is_named(capsys, monkeypatch, arguments, words):
    record(a=[1, 2], label=[1, 2])
    Path("link.csv").symlink_to("site.csv")
    for module in "page", "templating":
        monkeypatch.delitem(sys.modules, f"iobt_edge.planning.report.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert main(["report", "site.csv", *arguments.split()]) == 2
    assert words in capsys.readouterr().err
    assert Path("site.csv").read_text().startswith("a,label")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "iobt_edge", "report", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "kernel-pca" in done.stdout
    assert not re.search("numba|jinja2|matplotlib|sklearn", done.stderr)
