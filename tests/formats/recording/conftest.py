import numpy as np
import pytest

from iobt_edge.formats.recording.block import Block
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.protocol import Kind


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes into one block. `read.recording` and `read.said` are of the last call."""

    def read(content, label=None, kind=Kind.CLASSIFICATION, period=1.0, **options):
        path = tmp_path / "site [1] *'.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        read.recording = Recording(path, label, kind, period, ReadOptions(**options))
        read.said = "\n".join(read.recording.summary.lines())
        times, values, labels = zip(*read.recording.blocks(max_rows=7), strict=True)
        return Block(np.concatenate(times), np.vstack(values), [x for xs in labels for x in xs])

    return read
