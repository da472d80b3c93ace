import json

import numpy as np
import pytest

from iobt_edge.cli.main import main
from iobt_edge.planning import loading
from tests.support.recordings import classes_in_runs, telling
from tests.support.timed_recordings import write_spread_recording


@pytest.fixture
def recording(tmp_path):
    return saved(tmp_path / "site.csv", timed=False)


def saved(path, timed):
    rng = np.random.default_rng(0)
    truth = classes_in_runs(rng, 900, run=100)
    columns = [np.arange(900) / 10, *(telling(rng, truth, noise) for noise in (0.1, 0.3, 0.4, 99))]
    header = "time," * timed + "a.x,b.x,plain,idle.x,label"
    table = np.column_stack([*columns[not timed :], truth])
    np.savetxt(path, table, "%g", ",", header=header, comments="")
    return str(path)


def selected(capsys, *arguments):
    assert main(["select", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_subsets_come_with_scores_and_what_they_tolerate(recording, capsys):
    result = selected(capsys, recording, "--size", "2", "--count", "3", "--method", "MRMR")
    assert [len(subset) for subset in result["subsets"]] == [2, 2, 2]
    assert result["subsets"][0][0] == "a.x"
    assert result["score"] > 0.95
    assert min(result["scores"]) > 0.6
    assert result["tolerates"] >= 1
    assert main(["select", recording]) == 0
    assert "Sensor losses tolerated" in capsys.readouterr().out


def test_with_a_window_the_features_are_those_that_the_daemon_would_compute(tmp_path, capsys):
    arguments = "--window", "1", "--period", "0.1", "--method", "group-forward"
    result = selected(capsys, saved(tmp_path / "plain.csv", timed=False), *arguments)
    assert {feature.count(".") for feature in result["subsets"][0]} == {2}
    assert result["score"] > 0.85
    result = selected(capsys, saved(tmp_path / "timed.csv", timed=True), "--window", "1")
    assert {feature.count(".") for subset in result["subsets"] for feature in subset} == {2, 3}
    assert result["score"] > 0.85


def test_with_times_it_finds_that_only_a_channels_spread_tells_the_class(tmp_path, capsys):
    path = write_spread_recording(tmp_path / "site.csv")
    assert main(["select", path, "--size", "1", "--count", "1", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["subsets"] in ([["pump.x.spread_2min"]], [["pump.x.spread_8min"]])
    assert (
        "Constant" not in err
    )  # `since_change` is constant here, which is no fault of the recording


def test_a_long_recording_is_thinned_evenly(recording, capsys, monkeypatch):
    monkeypatch.setattr(loading, "MAX_ROWS", 100)
    assert selected(capsys, recording, "--size", "1", "--count", "1")["subsets"] == [["a.x"]]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--method", "mmrr"], "did you mean mrmr"), (["--size", "5"], "there are 4 features")],
)
def test_a_mistake_is_named(recording, capsys, arguments, words):
    assert main(["select", recording, *arguments]) == 2
    assert words in capsys.readouterr().err
