import csv
import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from iobt_edge.cli.main import main
from tests.support.browser import chromium, visit

ROWS = 2400  # more than one block
ODD = '<img src=x> "q" {{1}} é#'


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def site(sensors="abcdef", rows=ROWS):
    """Sensors that follow one cycle between 15 and 25."""
    rng, level = np.random.default_rng(0), 20 + 5 * np.sin(np.arange(rows) / 9)
    return {name: (level + rng.normal(0, 0.1, rows)).round(3) for name in sensors}


def record(columns):
    with Path("site.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


@pytest.fixture
def printed(capsys):
    def printed(columns, *options, config=""):
        record(columns)
        Path("site.toml").write_text(config)
        assert main(["audit", "site.csv", "--config", "site.toml", *options]) == 0
        return capsys.readouterr().out

    return printed


@pytest.fixture
def audit(printed):
    """The JSON, with its sensors by name."""

    def audit(columns, *options, config=""):
        found = json.loads(printed(columns, "--json", *options, config=config))
        return found | {"sensors": {sensor["sensor"]: sensor for sensor in found["sensors"]}}

    return audit


def faults(found):
    return {
        name: [(fault["kind"], fault["start"], fault["end"]) for fault in sensor["faults"]]
        for name, sensor in found["sensors"].items()
        if sensor["faults"]
    }


def near(row, rows=16):
    return pytest.approx(row, abs=rows)


def broken_site():
    columns = site()
    columns["a"][600:800] = -9999
    columns["b"][1200:1400] += 12
    columns["c"][2046:2100] = np.nan  # noticed in the next block
    columns["d"][2200:] = 20.5
    return columns


def test_faults_and_absences_are_listed_by_row_when_there_are_no_times(audit):
    found = audit(broken_site(), "--period", "0.7")
    assert (found["times"], found["start"], found["end"]) == ("rows", 0, ROWS - 1)
    assert faults(found) == {
        "a": [("error_code", 600, near(800))],
        "b": [("offset", near(1200), near(1440, 40))],
        "d": [("stuck", 2200, None)],
    }
    reason = found["sensors"]["a"]["faults"][0]["reason"]
    assert reason == "a.value reads -9999, which loggers send as an error code"
    assert found["sensors"]["c"]["absences"] == [{"start": 2045, "end": 2100}]


def test_the_text_leads_with_what_is_still_wrong(printed):
    lines = printed(broken_site()).splitlines()
    assert lines[4] == "  Missing cells: 254 (200 of -9999 in a, 54 of 'nan' in c)"
    assert lines[6:8] == ["3 faults, in 3 of 6 sensors.", "Still faulty at the end: d."]
    assert "  row 2200, ongoing (199 rows): stuck" in lines
    assert "  row 2045 to row 2100 (55 rows): absent" in lines
    assert "e: no faults found" in lines


@pytest.mark.parametrize(
    "spell",
    [
        lambda row: (datetime(2024, 3, 1) + timedelta(minutes=row)).isoformat(),
        lambda row: (
            (datetime(2024, 3, 1) + timedelta(hours=row)).isoformat()
            + ("+01:00" if row < 40 else "+02:00")
        ),
        lambda row: 1_709_290_181_000 + 125 * row,
        lambda row: row / 10,
    ],
    ids=["dates", "offsets", "milliseconds", "seconds"],
)
def test_times_are_the_recordings_own(audit, spell):
    columns = site(rows=100) | {"time": [spell(row) for row in range(100)]}
    columns["a"][53:] = -9999
    found = audit(columns, "--html", "audit.html")
    assert (found["start"], faults(found)) == (spell(0), {"a": [("error_code", spell(53), None)]})


@pytest.mark.parametrize(("column", "options"), [("label", []), ("notes", ["--label", "notes"])])
def test_a_label_column_is_ignored_whatever_it_holds(audit, column, options):
    labels = [f"\t{row}" + "\x07x" * 200 for row in range(300)]
    assert audit(site(rows=300) | {column: labels}, *options) == audit(site(rows=300))


def test_each_channel_says_how_well_its_peers_can_check_it(audit):
    noise, door = np.random.default_rng(1).normal(size=(2, ROWS))
    others = {"noise": noise, "door": door > 0, "flat": 0 * noise + 1, "dead": noise * np.nan}
    sensors = audit(site("abc") | others)["sensors"]
    channels = {name: sensor["channels"][0] for name, sensor in sensors.items()}
    ratings = [channels[name]["checked"] for name in ("a", *others)]
    assert ratings == ["well", "poorly", "switch", "constant", "no_readings"]
    assert channels["a"]["typical_error"] < 0.3 < channels["a"]["detectable_error"]
    assert (sorted(sensors["a"]["peers"]), sensors["noise"]["peers"]) == (["b", "c"], [])


def test_when_most_sensors_move_the_site_is_unfamiliar_and_none_is_blamed(audit):
    columns = site()
    for name, shift in zip("abcd", (12, -12, 20, -20), strict=True):
        columns[name][1500:] += shift
    found = audit(columns)
    assert faults(found) == {}
    assert found["unfamiliar"][0]["start"] == near(1530, 30)
    assert set(found["unfamiliar"][0]["sensors"]) >= set("abcd")


def test_the_config_applies_and_a_report_only_sensor_keeps_its_faults(audit):
    config = "[sensors]\na.off = true\nb.report_only = true\n[ranges]\n'e.*' = [0, 30]"
    columns = broken_site()
    columns["e"][1800:1850] = 31
    found = audit(columns, config=config)
    kinds = {name: [kind for kind, *_ in listed] for name, listed in faults(found).items()}
    assert kinds == {"b": ["offset"], "d": ["stuck"], "e": ["out_of_range"]}
    assert found["switched_off"] == ["a"]


def test_a_lone_sensor_has_its_gross_faults_listed(audit):
    columns = site("a")
    columns["a"][600:] = -9999
    found = audit(columns)
    assert faults(found) == {"a": [("error_code", 600, None)]}
    assert found["sensors"]["a"]["channels"][0]["checked"] == "unchecked"


@pytest.mark.parametrize(("sensors", "promised"), [("a", False), ("ab", False), ("abc", True)])
def test_peers_are_said_to_check_a_sensor_only_if_they_are_enough_to_blame_it(
    audit, sensors, promised
):
    columns = site(sensors) | {"flat": np.ones(ROWS)}
    columns["a"][1200:1400] += 12
    found = audit(columns)
    detectable = found["sensors"]["a"]["channels"][0]["detectable_error"]
    assert (detectable is not None, "a" in faults(found)) == (promised, promised)


def test_with_a_window_times_are_still_those_of_rows(audit):
    columns = site()
    columns["a"][2000:] = np.nan
    found = audit(columns, "--window", "32")
    assert found["sensors"]["a"]["absences"] == [{"start": 1999, "end": None}]
    assert found["sensors"]["b"]["channels"][0]["typical_error"] > 0


@pytest.mark.parametrize("rows", [1, 50])
def test_a_short_recording_says_that_sensors_were_not_compared(printed, rows):
    assert "Comparing sensors takes" in printed(site(rows=rows), "--html", "audit.html")
    assert "Comparing sensors takes" in Path("audit.html").read_text(encoding="utf-8")


def test_the_page_shades_a_fault_on_a_plot_that_its_error_code_does_not_flatten(printed):
    columns = site([ODD, *"bcd"])
    columns[ODD][600:1200] = -9999
    printed(columns, "--html", "audit.html")
    phone = {"viewport": {"width": 360, "height": 700}, "java_script_enabled": False}
    with (
        chromium() as browser,
        visit(browser, Path("audit.html").resolve().as_uri(), **phone) as tab,
    ):
        tab.locator("#overview a").click()
        section = tab.locator(":target")
        assert section.locator("h3 bdi").inner_text() == ODD
        assert tab.locator("img").count() == 0
        plot, shade = (section.locator(part).bounding_box() for part in ("svg", "rect.fault"))
        shares = (shade["x"] - plot["x"]) / plot["width"], shade["width"] / plot["width"]
        assert shares == pytest.approx((0.25, 0.25), abs=0.01)
        scale = [float(bound) for bound in section.locator(".scale span").all_inner_texts()]
        assert scale == pytest.approx([25, 15], abs=0.5)
        assert "it reaches -9999" in section.inner_text()
        assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_the_page_of_a_thousand_channels_is_small_and_leads_with_the_faulty(printed):
    columns = site([f"s{place // 4}.c{place % 4}" for place in range(1000)], rows=600)
    columns["s200.c1"][300:] = -9999
    printed(columns, "--html", "audit.html")
    page = Path("audit.html").read_text(encoding="utf-8")
    assert page.count('class="band"') == 1000
    assert len(page) < 4e6
    assert page.index('id="sensor-s200"') < page.index("<details>") < page.index('id="sensor-s0"')


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--html", "site.csv"], "--html would overwrite the recording"),
        (["--html", "nowhere/audit.html"], "cannot write nowhere/audit.html"),
        (["--label", "state"], "no column is called 'state'"),
    ],
)
def test_bad_usage_is_refused(capsys, options, cause):
    record(site(rows=5))
    assert main(["audit", "site.csv", *options]) == 2
    assert cause in capsys.readouterr().err


def test_only_the_page_needs_the_plan_extra():
    record(site(rows=5))
    script = (
        "import sys; from iobt_edge.cli.main import main\n"
        "sys.modules.update(jinja2=None, matplotlib=None, sklearn=None)\n"
        "print(main(['audit', 'site.csv']), main(['audit', 'site.csv', '--html', 'audit.html']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.endswith("\n0 2\n")
    assert "pip install '.[plan]'" in done.stderr
