"""Text copied from the Arduino IDE's serial monitor."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from iobt_edge.formats.recording.cells import is_number
from iobt_edge.formats.recording.rows import Row, bad_recording
from iobt_edge.formats.recording.text import TextFile

TIME = "time"  # the name of the column for the monitor's timestamps

_STAMP = re.compile(r"(\d\d:\d\d:\d\d\.\d{3}) -> ?")
_PAIR = re.compile(r"([^\W\d][^\s,:]*): ?([-+]?\.?\d[\d.eE+-]*|nan|inf|ovf)(?:[\s,]+|$)")


def has_stamps(top: Sequence[str]) -> bool:
    """Whether most of a file's first lines start like `12:00:01.123 -> `."""
    lines = list(filter(str.strip, top))
    return 2 * sum(bool(_STAMP.match(line)) for line in lines) > len(lines)


def with_time_column(rows: Iterable[Row]) -> Iterator[Row]:
    """Gives the timestamp a cell of its own. A row without a number may be the header."""
    for line, cells in rows:
        if cells[1:2] == ["->"]:  # it was split at spaces
            cells = [" ".join(cells[:3]), *cells[3:]]
        if cells and (stamp := _STAMP.match(cells[0])):
            cells = [cells[0][stamp.end() :], *cells[1:]]
            if any(map(str.strip, cells)):
                cells.insert(0, stamp[1] if any(map(is_number, cells)) else TIME)
        yield line, cells


def has_pairs(top: Sequence[str]) -> bool:
    """Whether most of a file's first lines are for the plotter, as in `temp:21.5,hum:40`."""
    lines = list(filter(str.strip, top))
    return 2 * sum(bool(_fields(line)) for line in lines) > len(lines)


def plotter_records(text: TextFile) -> Iterator[tuple[int, Mapping[str, object] | None]]:
    """Text above the first readings is skipped, and the last line may be cut short."""
    lines = (each for each in enumerate(text.lines(), 1) if _STAMP.sub("", each[1]).strip())
    has_begun = False
    for line, content in lines:
        if fields := _fields(content):
            has_begun = True
        elif not has_begun:
            continue
        elif next(lines, None):
            problem = "not pairs such as temp:21.5, as in the lines above; correct or remove it"
            raise bad_recording(text.path, problem, line)
        yield line, fields


def _fields(line: str) -> dict[str, str] | None:
    stamp = _STAMP.match(line)
    pairs = line[stamp.end() if stamp else 0 :].strip()
    fields, place = {TIME: stamp[1]} if stamp else {}, 0
    while pair := _PAIR.match(pairs, place):
        fields[pair[1]], place = pair[2], pair.end()
    return fields if 0 < place == len(pairs) else None
