"""A row of text cells, and the refusal that points at one."""

from collections.abc import Callable, Sequence
from pathlib import Path

from iobt_edge.protocol import Refusal

Progress = Callable[[float, int], None]  # takes the share of the file and the lines read so far
Row = tuple[int, Sequence[str]]  # its line, counted from 1 as an editor does, and its cells


def bad_recording(path: Path, problem: str, line: int | None = None, column: str = "") -> Refusal:
    place = [str(path), f"line {line}" if line else "", column]
    return Refusal("bad_recording", f"{', '.join(filter(None, place))}: {problem}")
