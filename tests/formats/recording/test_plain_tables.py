"""A plain table is read as it stands, even where it resembles another form."""

import random

import numpy as np
import pytest

from iobt_edge.protocol import Refusal

ROWS = range(120)
_rng = random.Random(0)
NOISE = [round(_rng.uniform(18, 25), 2) for _ in ROWS]
CHOICES = [_rng.randint(1, 4) for _ in ROWS]
IRREGULAR = np.cumsum([_rng.expovariate(0.1) for _ in ROWS]).round(3)
WITH_GAPS = [value if _rng.random() < 0.4 else "" for value in NOISE]
SPARSE_LABELS = ["" if row % 10 else "ab"[row // 10 % 2] for row in ROWS]


def csv(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


def changes_among(rows):
    """Goes through three levels, with a cell only where it changes."""
    return [20 + sum(rows[:row]) % 3 if rows[row] else "" for row in ROWS]


@pytest.mark.parametrize("time", [ROWS, IRREGULAR])
def test_random_gaps_and_sparse_labels_are_not_filled(read, time):
    block = read(csv("time,a,b,label", time, WITH_GAPS, NOISE, SPARSE_LABELS))
    assert np.isnan(block.values[:, 0]).sum() == WITH_GAPS.count("")
    assert block.labels == [label or None for label in SPARSE_LABELS]


def test_a_periodic_table_keeps_its_sparse_labels_beside_a_held_column(read):
    level = changes_among([choice == 1 for choice in CHOICES])
    block = read(csv("time,level,label", ROWS, level, SPARSE_LABELS))
    assert read.recording.summary.held == ["level"]
    assert block.labels == [label or None for label in SPARSE_LABELS]


def test_an_event_log_holds_its_label(read):
    columns = [[NOISE[row] if CHOICES[row] == n else "" for row in ROWS] for n in (1, 2, 3, 4)]
    block = read(csv("time,a,b,c,d,label", IRREGULAR, *columns, SPARSE_LABELS))
    assert read.recording.summary.held == ["a", "b", "c", "d", "label"]
    assert block.labels == ["ab"[row // 10 % 2] for row in ROWS]


def test_numbers_beside_a_value_are_keys_only_if_the_rows_show_it(read):
    header = "time,value,channel"
    assert read(csv(header, ROWS, NOISE, CHOICES)).values[:, 1].tolist() == CHOICES
    read(csv(header, ROWS, NOISE, [row % 3 for row in ROWS]))
    assert read.recording.features == ("0", "1", "2")
    read(csv(header, [*range(600)] * 2, NOISE * 10, [1] * 600 + [2] * 600))
    assert read.recording.features == ("1", "2")


@pytest.mark.parametrize(("name", "offset"), [("channel", 100), ("device", 0), ("motor_id", 0)])
def test_numbers_that_may_be_keys_or_readings_are_refused(read, name, offset):
    values = [value + offset * key for value, key in zip(NOISE, CHOICES, strict=True)]
    content = csv(f"time,value,{name}", ROWS, values, CHOICES)
    with pytest.raises(Refusal, match=f"--series none or --series '{name}'"):
        read(content)
    assert read(content, series=["none"]).values.shape[1] == 2
    assert read(content, series=[name]).values.shape[1] == 4


def test_a_name_alone_does_not_make_a_counter_or_an_identifier(read):
    rising, by_ten = [row // 9 for row in ROWS], [10 * row for row in ROWS]
    columns = rising, np.cumsum(CHOICES), NOISE, by_ten, [7] * len(ROWS)
    read(csv("NO,uv_index,motor_id,Scan No.,feed_id", *columns))
    assert read.recording.features == ("NO", "uv_index", "motor_id")


def test_a_label_may_start_like_a_comment(read):
    assert read("label,a,b\n# 1,1,2\n# moved it, twice\n# 2,3,4\n").labels == ["# 1", "# 2"]
    assert read("time,a\n0,1\n# 1,2\n2,3\n").times.tolist() == [0, 2]
