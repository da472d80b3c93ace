"""The commands that read a recording agree on it."""

import json
import random
from pathlib import Path

import pytest

from iobt_edge.cli.main import main

FLAGS = ["--time", "tick", "--ignore", "spare", "--missing", "-1", "--label-file", "spans.csv"]
SAID = """\
Read 80 rows
  Time: tick (in s)
  Label: {}
  Sensors: a, b
  Left out: spare (--ignore)
  Missing cells: 1 (1 of -1 in b)
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def readings(row):
    """Only the first tells the class, which changes every ten rows."""
    rng = random.Random(row)
    return f"{row // 10 % 2 + rng.gauss(0, 0.1):.3f},{-1 if row == 5 else rng.random():.3f}"


@pytest.mark.parametrize(
    "command", ["replay", "audit", "audit --json", "select --json", "compare --method mim --json"]
)
def test_each_takes_the_same_flags_and_first_says_what_it_read(command, capsys):
    rows = "".join(f"{row},{readings(row)},{row % 3}\n" for row in range(80))
    Path("site.csv").write_text(f"tick,a,b,spare\n{rows}")
    spans = "".join(f"{10 * n},{10 * n + 9},{'xy'[n % 2]}\n" for n in range(8))
    Path("spans.csv").write_text(f"start,end,class\n{spans}")
    assert main([*command.split(), "site.csv", *FLAGS]) == 0
    out, err = capsys.readouterr()
    said = SAID.format("none" if "audit" in command else "from spans.csv, on 80 rows")
    if "--json" in command:
        assert json.loads(out)
    assert (err if "--json" in command else out).startswith(said)


def selected(capsys, *options):
    assert main(["select", "site.csv", "--size", "1", "--count", "1", "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)["subsets"]


def test_select_learns_from_labels_on_rows_of_their_own(capsys):
    rows = "".join(f"{readings(row)},\n,,{'xy'[row // 10 % 2]}\n" for row in range(80))
    Path("site.csv").write_text(f"a.x,b.x,label\n{rows}")
    assert selected(capsys) == [["a.x"]]


def test_select_drops_readings_outside_their_ranges(capsys):
    rows = "".join(f"{readings(row)},{'xy'[row // 10 % 2]}\n" for row in range(80))
    Path("site.csv").write_text(f"a.x,b.x,label\n{rows}")
    Path("site.toml").write_text('[ranges]\n"a.x" = [5, 6]\n')
    assert (selected(capsys), selected(capsys, "--config", "site.toml")) == ([["a.x"]], [["b.x"]])
