import json
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

from iobt_edge.formats.recording.reader import BLOCK_ROWS
from tests.support.forked import run_command

ROWS = BLOCK_ROWS + 200
LEVEL = np.random.default_rng(0).normal(size=ROWS)
CLASSES = np.where(LEVEL > 0, "high", "low").tolist()


def site(labels):
    """Two sensors that follow the level, and one that is constant."""
    noise = np.random.default_rng(1).normal(scale=0.05, size=(ROWS, 2))
    rows = zip(LEVEL[:, None] + noise, labels, strict=False)
    return "a.x,b.x,[bold]idle.x,label\n" + "".join(f"{a},{b},0,{y}\n" for (a, b), y in rows)


@pytest.fixture
def run(tmp_path):
    def run(text, *options):
        (tmp_path / "site.csv").write_text(text)
        return run_command("replay", "site.csv", *options, cwd=tmp_path)

    return run


@pytest.fixture
def replay(run, tmp_path):
    def replay(text, *options):
        done = run(text, "--out", "out.jsonl", "--summary", "summary.json", *options)
        assert (done.returncode, done.stderr) == (0, "")
        lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
        return SimpleNamespace(
            lines=lines,
            predictions=[line["prediction"] for line in lines],
            summary=json.loads((tmp_path / "summary.json").read_text()),
            printed=done.stdout,
        )

    return replay


def accuracy(labels, predictions):
    return balanced_accuracy_score(labels, [str(guess) for guess in predictions])


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("delay", [0, 50])
def test_every_row_is_predicted_before_its_label_arrives_and_scored(replay, delay):
    result = replay(site(CLASSES), "--label-delay", str(delay), "--period", "0.5")
    assert [(line["row"], line["time"]) for line in result.lines] == [
        (row, row / 2) for row in range(ROWS)
    ]
    assert result.predictions[: delay + 1] == [None] * (delay + 1)
    assert result.summary["score"] == pytest.approx(accuracy(CLASSES, result.predictions))
    assert result.summary["score"] > 0.85
    repeated = [None] * (delay + 1) + CLASSES[: -delay - 1]
    assert result.summary["repeat_score"] == pytest.approx(accuracy(CLASSES, repeated))


def test_it_gives_each_rows_vote_and_since_and_the_score_to_expect(replay):
    result = replay(site([*CLASSES[:-300], "odd", *CLASSES[-299:]]))
    last, expected = result.lines[-1], result.summary["expected"]
    began = next(line for line in result.lines if line.get("since") == last["since"])
    assert (began["time"], began["prediction"]) == (last["since"], last["prediction"])
    assert last["vote"] in {"high", "low"}
    assert f"labels stop: {expected['score']:.3f} (too few runs to tell for odd" in result.printed
    assert "Recall: high 0.9" in result.printed


def test_a_delay_longer_than_history_still_finds_its_frame(replay, tmp_path):
    (tmp_path / "site.toml").write_text("history = 10\n")
    result = replay(site(CLASSES), "--label-delay", "300", "--config", "site.toml")
    assert accuracy(CLASSES[-500:], result.predictions[-500:]) > 0.9


def test_numbers_are_scored_by_r_squared(replay):
    result = replay(site(LEVEL), "--kind", "regression")
    filled = [LEVEL.mean() if guess is None else guess for guess in result.predictions]
    assert result.summary["score"] == pytest.approx(r2_score(LEVEL, filled))
    assert result.summary["score"] > 0.8 > 0 > result.summary["repeat_score"]


def test_the_closing_summary_needs_no_output_file(run):
    printed = run(site(CLASSES[:600])).stdout
    assert "Score (balanced accuracy): 0." in printed
    assert "Repeating the last label: 0." in printed
    assert "a.x" in printed
    assert "Sensors not needed: [bold]idle" in printed


def test_lines_tell_a_quarantined_sensor_from_an_absent_one(replay):
    rows = (
        f"{x},{x + 1 if row < 100 else -9999},{x - 1 if row < 100 else ''},{y}\n"
        for row, (x, y) in enumerate(zip(LEVEL[:150], CLASSES, strict=False))
    )
    text = "sound,broken,gone,label\n" + "".join(rows)
    last = replay(text, "--keep", "broken").lines[-1]
    assert (last["distrusted"], last["quarantined"]) == (["broken", "gone"], ["broken"])
    last = replay(text).lines[-1]  # its error code is then a missing reading
    assert (last["distrusted"], last["quarantined"]) == (["broken", "gone"], [])


def test_without_labels_the_scores_are_null(replay):
    result = replay(site([""] * 5))
    assert result.predictions == [None] * 5
    assert (result.summary["score"], result.summary["repeat_score"]) == (None, None)


@pytest.mark.parametrize(("second", "trained"), [("default", "default"), ("door", "room")])
def test_labels_train_the_default_task_or_else_the_first(replay, tmp_path, second, trained):
    (tmp_path / "site.toml").write_text(f"[tasks.room]\n[tasks.{second}]\n")
    result = replay(site(CLASSES[:300]), "--config", "site.toml")
    assert [line["task"] for line in result.lines] == [trained] * 300
    assert result.summary["members"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "site.csv"], "--out would overwrite the recording"),
        (["--summary", "link.csv"], "--summary would overwrite the recording"),
        (["--out", "new", "--summary", "./new"], "--summary would overwrite --out"),
        (["--out", "nowhere/out"], "cannot write nowhere/out"),
        (["--label", "state"], "no column is called 'state'"),
        (["--label-delay", "-1"], "whole number"),
        (["--label-delay", "1000000"], "at most"),
        (["--kind", "regression"], "line 2, column 4"),
    ],
)
def test_bad_usage_is_refused_and_the_recording_is_kept(run, tmp_path, options, cause):
    (tmp_path / "link.csv").symlink_to("site.csv")
    done = run(site(CLASSES[:5]), *options)
    assert done.returncode == 2
    assert cause in done.stderr
    assert (tmp_path / "site.csv").read_text() == site(CLASSES[:5])


def test_too_many_classes_points_to_the_kind(run):
    done = run(site(LEVEL[:300]))
    assert done.returncode == 2
    assert "--kind" in done.stderr


def test_with_a_window_every_row_gets_the_line_of_its_latest_frame(replay):
    loud = np.arange(ROWS) // 300 % 2
    samples = np.random.default_rng(0).normal(size=(ROWS, 2)) * (1 + 4 * loud[:, None])
    text = "a.x,b.x,label\n" + "".join(
        f"{a},{b},{y}\n" for (a, b), y in zip(samples, loud, strict=True)
    )
    result = replay(text, "--period", "0.25", "--window", "8")
    assert [line["row"] for line in result.lines] == list(range(ROWS))
    assert accuracy(loud[-1000:].astype(str), result.predictions[-1000:]) > 0.9
    assert "a.x.std" in result.summary["relevance"]


def test_a_hold_lasts_its_seconds_by_the_recordings_own_times(replay, tmp_path):
    (tmp_path / "site.toml").write_text("[tasks.default]\nhold = 180\n")
    on = np.arange(400) // 40 % 2
    rows = (f"{60 * row},{y + LEVEL[row] / 100},{y}\n" for row, y in enumerate(on))
    result = replay("time,a.x,label\n" + "".join(rows), "--config", "site.toml")
    assert result.predictions[358:364] == ["0", "0", "0", "0", "1", "1"]
