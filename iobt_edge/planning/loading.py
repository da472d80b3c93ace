"""Reading a recording into a dataset."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np

from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.journal import Examples
from iobt_edge.kernels import Readings
from iobt_edge.numeric import blank, pad_columns
from iobt_edge.planning.dataset import MAX_ROWS, Dataset
from iobt_edge.protocol import Kind, LabelValue, Refusal, split_feature
from iobt_edge.replay.clock import local_time_of
from iobt_edge.replay.run import Replay
from iobt_edge.replay.windows import windows
from iobt_edge.settings import EngineSettings

MAX_READINGS = 2**25  # beyond this many, or MAX_ROWS rows, a recording is thinned evenly
MIN_ROWS = 4
MAX_CLASSES = 250
TIME_GROUP = "time"  # the feature group of features from time, beside those of a window

Rows = tuple[Sequence[str], Readings, Sequence[LabelValue]]  # features, values, labels


def load(
    recording: Recording,
    settings: EngineSettings,
    task: str,
    progress: Callable[[float, int], None] = lambda *_: None,
) -> Dataset:
    """The rows are the engine's frames, unless each is complete as it stands in the file."""
    off = settings.switched_off()
    if all(split_feature(feature)[0] in off for feature in recording.features):
        raise Refusal("bad_config", "every sensor of the recording is switched off")
    windowed = bool(windows(settings, recording.features))
    needs_engine = windowed or recording.has_times or settings.ranges or _has_lone_labels(recording)
    framed = _EngineRows(recording, settings, task) if needs_engine else None
    features: Sequence[str] = recording.features
    values, labels = list[Readings](), list[LabelValue]()
    seen, stride = 0, 1
    for features, block, block_labels in framed or _rows(recording):
        taken = slice(-seen % stride, None, stride)
        values.append(block[taken].copy())
        labels += block_labels[taken]
        seen += len(block_labels)
        while len(labels) > min(MAX_ROWS, MAX_READINGS // len(features)):
            values, labels, stride = [_joined(values, features)[::2]], labels[::2], 2 * stride
        progress(recording.progress, seen)
    if len(labels) < MIN_ROWS:
        needs = f"choosing features takes at least {MIN_ROWS} labelled rows with readings"
        raise Refusal("too_few_labels", f"{needs}, and there are {len(labels)}")
    data = Dataset(
        features,
        _joined(values, features),
        *_targets(labels, settings.kind_of(task)),
        groups=framed.groups if framed and windowed else (),
        has_times=recording.has_times,
        from_time=frozenset(framed.from_time if framed else ()),
    )
    return data.only(np.flatnonzero([split_feature(name)[0] not in off for name in features]))


def _has_lone_labels(recording: Recording) -> bool:
    """A label on a row of its own is for the readings that the engine holds from earlier rows."""
    return any(
        label is not None
        for block in recording.blocks()
        for label in compress(block.labels, blank(block.values.astype("f4")))
    )


def _rows(recording: Recording) -> Iterator[Rows]:
    for block in recording.blocks():
        labelled = [label is not None for label in block.labels]
        labels = [label for label in block.labels if label is not None]
        yield recording.features, block.values[labelled].astype("f4"), labels


class _EngineRows:
    """The labelled frames of a replay of every row. Without times, it omits features from time.

    On a wide site the engine reuses columns as it goes, so features are matched by name.
    """

    def __init__(self, recording: Recording, settings: EngineSettings, task: str) -> None:
        self.groups: list[str] = []  # by feature
        self.from_time: set[str] = set()
        self._recording, self._columns = recording, dict[str, int]()
        tasks = settings.tasks | {
            task: settings.tasks[task].model_copy(update={"max_classes": MAX_CLASSES})
        }
        # Planning is how a recording that is too wide for a site gets narrowed down.
        width = len(recording.features)
        limits = {
            key: max(getattr(settings, key), width) for key in ("max_sensors", "max_features")
        }
        settings = settings.model_copy(update={"tasks": tasks, **limits})
        clock = local_time_of(recording)
        self._replay = Replay(
            settings, task, recording.features, journal=True, local_time=clock, held=recording.held
        )

    def __iter__(self) -> Iterator[Rows]:
        for block in self._recording.blocks():
            self._replay.feed(block)
            for entry in self._replay.engine.take_entries():
                if isinstance(entry, Examples) and not entry.source:
                    values = self._by_name(entry)
                    yield list(self._columns), values, entry.examples["label"].tolist()

    def _by_name(self, entry: Examples) -> Readings:
        columns, names = self._columns, set(entry.features)
        for feature in entry.features:
            if not feature or feature in columns:
                continue
            if feature not in self._recording.features and is_from_time(feature, names):
                if not self._recording.has_times:
                    continue
                self.from_time.add(feature)
            columns[feature] = len(columns)
            self.groups.append(self._group_of(feature))
        known = [place for place, feature in enumerate(entry.features) if feature in columns]
        values = np.full((len(entry), len(columns)), np.nan, np.float32)
        values[:, [columns[entry.features[place]] for place in known]] = entry.values[:, known]
        return values

    def _group_of(self, feature: str) -> str:
        return TIME_GROUP if feature in self.from_time else self._replay.engine.group_of(feature)


def _joined(blocks: Sequence[Readings], features: Sequence[str]) -> Readings:
    return np.concatenate([pad_columns(block, len(features), np.nan) for block in blocks])


def _targets(labels: Sequence[LabelValue], kind: Kind) -> tuple[Readings, list[str]]:
    if len(classes := dict.fromkeys(labels)) < 2:
        raise Refusal("too_few_labels", f"every label is {labels[0]!r}, so nothing can be told")
    if kind is Kind.REGRESSION:
        return np.array(labels, np.float32), []
    if len(classes) > MAX_CLASSES:
        advice = "to predict a number, use --kind regression"
        raise Refusal("too_many_classes", f"there are {len(classes)} classes; {advice}")
    codes = {name: code for code, name in enumerate(classes)}
    return np.array([codes[label] for label in labels], np.float32), [*map(str, classes)]
