import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.journal import Examples
from iobt_edge.planning import loading
from iobt_edge.planning.fixed_ensemble import SubsetEnsemble
from iobt_edge.planning.loading import load
from iobt_edge.settings import SensorSettings, Settings, TaskSettings
from tests.support.timed_recordings import write_recording

ROWS = 600
LABELS = np.where(np.arange(ROWS) // 50 % 2, "on", "off")


def channels():
    return dict(zip(("a.x", "b.x"), np.random.default_rng(0).normal(size=(2, ROWS)), strict=True))


@pytest.fixture
def loaded(tmp_path):
    def read(columns, labels=LABELS, times=range(ROWS), **settings):
        path = write_recording(tmp_path / "site.csv", columns, labels, times)
        return load(Recording(path), Settings(**settings), "default")

    return read


def column(data, feature):
    return data.values[:, data.features.index(feature)]


def test_with_times_the_features_are_those_that_the_engine_learns_from(loaded):
    columns, times = channels(), 1_700_000_000 + np.cumsum(1 + np.arange(ROWS) % 3)
    engine = Engine(journal=True, local_time=lambda times: times)
    values = np.column_stack([*columns.values()])
    engine.feed([*columns], times, values, {"default": LABELS.tolist()})
    entries = [entry for entry in engine.take_entries() if isinstance(entry, Examples)]
    data = loaded(columns, times=times)
    assert data.features == entries[-1].features
    assert data.from_time == {*data.features} - {*columns}
    assert data.from_time >= {"a.x.mean_30s", "b.x.spread_8s", "@clock.time_of_day"}
    np.testing.assert_array_equal(data.values, np.vstack([entry.values for entry in entries]))


def test_unlabelled_and_thinned_rows_still_count_towards_the_past(loaded, monkeypatch):
    whole = loaded(channels())
    sparse = loaded(channels(), np.where(np.arange(ROWS) % 10, "", LABELS))
    np.testing.assert_array_equal(sparse.values, whole.values[::10])
    monkeypatch.setattr(loading, "MAX_ROWS", ROWS // 4)
    np.testing.assert_array_equal(loaded(channels()).values, whole.values[::4])


def test_without_times_the_features_are_the_columns_as_they_are(loaded):
    columns = channels()
    columns["a.x"][100] = np.nan
    data = loaded(columns, times=None)
    assert (data.features, data.from_time, data.has_times) == ([*columns], set(), False)
    np.testing.assert_array_equal(data.values.T, np.array([*columns.values()], np.float32))


def test_a_window_without_times_gives_its_own_features_and_no_others(loaded):
    timed, untimed = loaded(channels(), window=8), loaded(channels(), times=None, window=8)
    assert timed.from_time
    assert untimed.features == [name for name in timed.features if name not in timed.from_time]
    assert len(untimed.groups) == len(untimed.features)


def test_a_sensor_that_is_switched_off_or_lost_takes_its_features_from_time(loaded):
    data = loaded(channels(), sensors={"b": SensorSettings(off=True)})
    assert "a.x.mean_8s" in data.features
    assert not any(feature.startswith("b.") for feature in data.features)
    data = loaded(channels())
    fixed = SubsetEnsemble(data, [[data.features.index("a.x.mean_8s")]])
    assert np.isnan(fixed.predict(data.values, lost={"a"})).all()
    assert not np.isnan(fixed.predict(data.values, lost={"b"})).any()


def test_faults_in_a_channel_reach_its_features_from_time_and_no_others(loaded):
    columns = channels()
    columns["a.x"][200:300] = np.nan
    columns["a.x"][500:] += 3
    healthy, faulty = loaded(channels()), loaded(columns)
    own = np.array(faulty.sensors) == "a"
    assert np.isnan(faulty.values[220:300, own]).all()
    shift = column(faulty, "a.x.mean_8s") - column(healthy, "a.x.mean_8s")
    assert shift[-1] == pytest.approx(3, abs=0.01)
    np.testing.assert_array_equal(faulty.values[:200], healthy.values[:200])
    np.testing.assert_array_equal(faulty.values[:, ~own], healthy.values[:, ~own])


def test_a_recording_with_times_may_have_more_classes_than_a_task_allows(loaded):
    tasks = {"default": TaskSettings(max_classes=2)}
    assert len(loaded(channels(), np.arange(ROWS) // 200, tasks=tasks).classes) == 3


def test_a_recording_with_times_may_be_wider_than_the_settings_allow(loaded):
    assert {"a.x", "b.x"} < {*loaded(channels(), max_features=1, max_sensors=1).features}


def test_on_a_wide_site_features_from_time_keep_their_names_as_they_come_and_go(loaded):
    values = np.random.default_rng(0).normal(size=(300, ROWS)) + 100 * np.arange(300)[:, None]
    values[-1] += 3 * (LABELS == "on") * np.random.default_rng(1).normal(size=ROWS)
    data = loaded({f"s{number}.x": each for number, each in enumerate(values)})
    assert any(feature.startswith("s299.") for feature in data.from_time)
    for feature in (feature for feature in data.from_time if ".mean_" in feature):
        channel = column(data, feature.rpartition(".")[0])
        assert not (abs(column(data, feature) - channel) > 50).any()
