"""Reading a recording into a dataset."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.journal import Examples
from iobt_edge.kernels import Readings
from iobt_edge.numeric import blank, pad_columns
from iobt_edge.planning.dataset import MAX_ROWS, Dataset
from iobt_edge.protocol import Kind, LabelValue, Refusal, split_feature
from iobt_edge.replay.run import Replay
from iobt_edge.replay.windows import windows
from iobt_edge.settings import EngineSettings

MAX_READINGS = 2**25  # beyond this many, or MAX_ROWS rows, a recording is thinned evenly
MIN_ROWS = 4
MAX_CLASSES = 250

Rows = tuple[Sequence[str], Readings, Sequence[LabelValue]]  # features, values, labels


def load(
    recording: Recording,
    settings: EngineSettings,
    task: str,
    progress: Callable[[float, int], None] = lambda *_: None,
) -> Dataset:
    """With a window, the rows are frames of its features, as the engine would compute them."""
    replay = None
    if windows(settings, recording.features):
        replay = Replay(settings, task, recording.features, journal=True)
    features: Sequence[str] = recording.features
    values, labels = list[Readings](), list[LabelValue]()
    seen, stride = 0, 1
    for features, block, block_labels in _framed(recording, replay) if replay else _rows(recording):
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
    off = settings.switched_off()
    on = [place for place, name in enumerate(features) if split_feature(name)[0] not in off]
    if not on:
        raise Refusal("bad_config", "every sensor of the recording is switched off")
    groups = [replay.engine.group_of(features[place]) for place in on] if replay else ()
    table = np.ascontiguousarray(_joined(values, features)[:, on])
    targets, classes = _targets(labels, settings.kind_of(task))
    return Dataset([features[place] for place in on], table, targets, classes, groups)


def _rows(recording: Recording) -> Iterator[Rows]:
    for block in recording.blocks():
        values = block.values.astype("f4")
        held = ~blank(values) & np.array([label is not None for label in block.labels], np.bool_)
        labels = [label for label in compress(block.labels, held) if label is not None]
        yield recording.features, values[held], labels


def _framed(recording: Recording, replay: Replay) -> Iterator[Rows]:
    for block in recording.blocks():
        replay.feed(block)
        for entry in replay.engine.take_entries():
            if isinstance(entry, Examples) and not entry.source:
                yield entry.features, entry.values, entry.examples["label"].tolist()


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
