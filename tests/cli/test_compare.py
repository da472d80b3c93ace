import json
import sys

import numpy as np
import pytest

from iobt_edge.cli.main import main
from iobt_edge.planning import search
from tests.support.recordings import classes_in_runs, telling
from tests.support.timed_recordings import write_spread_recording


def saved(path, labels):
    rng = np.random.default_rng(0)
    columns = [telling(rng, labels, noise) for noise in (0.1, 0.2, 99, 99)]
    header = "a.x,b.x,idle.x,idle.y,label"
    np.savetxt(path, np.column_stack([*columns, labels]), "%g", ",", header=header, comments="")
    return str(path)


@pytest.fixture
def recording(tmp_path):
    return saved(tmp_path / "site.csv", classes_in_runs(np.random.default_rng(0), 600, run=50))


def compared(capsys, *arguments):
    assert main(["compare", *arguments, "--json"]) == 0
    return {row["method"]: row for row in json.loads(capsys.readouterr().out)["methods"]}


def test_one_member_is_silenced_by_a_loss_and_two_are_not(recording, capsys):
    methods = "--method", "MIM, jmi", "--method", "mim"
    one = compared(capsys, recording, *methods, "--size", "1", "--count", "1")
    assert list(one) == ["mim", "jmi"]
    assert one["mim"]["score"] > 0.95
    assert [one["mim"][key] for key in ("worst_loss", "tolerates", "sensors")] == [0, 0, 1]
    two = compared(capsys, recording, *methods, "--size", "1", "--count", "2")["mim"]
    assert 0.85 < two["worst_loss"] < two["score"]
    assert (two["tolerates"], two["features"]) == (1, 2)
    assert two["spread"] == pytest.approx(np.std(two["folds"], ddof=1))


def test_a_spread_tells_the_class_only_with_times_and_is_lost_with_its_sensor(tmp_path, capsys):
    timed, untimed = (
        compared(capsys, write_spread_recording(tmp_path / "site.csv", timed), "--method", "jmi")
        for timed in (True, False)
    )
    assert timed["jmi"]["score"] > 0.85
    assert timed["jmi"]["worst_loss"] < 0.55
    assert untimed["jmi"]["score"] < 0.7


def test_a_refused_method_says_why_and_the_others_still_run(recording, capsys, monkeypatch):
    monkeypatch.setattr(search, "MAX_SUBSETS", 2)
    monkeypatch.delitem(sys.modules, "iobt_edge.planning.libraries", raising=False)
    monkeypatch.setitem(sys.modules, "sklearn.feature_selection", None)
    assert main(["compare", recording, "--method", "exhaustive,lasso,mim", "--size", "2"]) == 0
    rows = {line.partition(" ")[0]: line for line in capsys.readouterr().out.splitlines()}
    assert "refused: there are about" in rows["exhaustive"]
    assert "[plan]" in rows["lasso"]
    assert rows["mim"].count("±") == 2


def test_a_number_is_scored_by_r_squared(tmp_path, capsys):
    path = saved(tmp_path / "level.csv", 5 * np.sin(np.arange(400) / 9))
    arguments = "--kind", "regression", "--size", "1", "--count", "1"
    rows = compared(capsys, path, *arguments)
    assert len(rows) == 9
    assert rows["osfsmi-k"]["score"] > 0.95
    assert rows["osfsmi-k"]["worst_loss"] == pytest.approx(0, abs=1e-6)


def test_a_class_seen_once_is_named_and_counts_as_missed(tmp_path, capsys):
    path = saved(tmp_path / "rare.csv", np.array([0] * 100 + [9] + [3] * 100))
    assert main(["compare", path, "--method", "mim", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["methods"][0]["score"] == pytest.approx(2 / 3, 0.02)
    assert err.endswith("check their spelling: '9'\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--method", "mim,mmrr"], "did you mean mrmr"), (["--size", "5"], "there are 4 features")],
)
def test_a_mistake_is_named(recording, capsys, arguments, words):
    assert main(["compare", recording, *arguments]) == 2
    assert words in capsys.readouterr().err
