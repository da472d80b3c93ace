"""Formats whose records name their fields: JSON, InfluxDB's annotated CSV, Arduino's plotter."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence

from pydantic_core import from_json

from iobt_edge.formats.payloads import flatten
from iobt_edge.formats.recording import arduino
from iobt_edge.formats.recording.rows import Row, bad_recording
from iobt_edge.formats.recording.text import TextFile

CUT = "\N{HORIZONTAL ELLIPSIS}"  # the only cell of a last row that ends too early to be parsed
MAX_FIELDS = 100_000

Record = tuple[int, Mapping[str, object] | None]  # its line, and its fields unless it is cut

_NOT_JSON = ("//", "```")  # the starts of lines that people leave around it
_FLUX_ANNOTATIONS = ("#group,", "#datatype,", "#default,")
_FLUX_BOOKKEEPING = ("", "result", "table", "_start", "_stop")


def reader_for(top: Sequence[str]) -> Callable[[TextFile], Iterator[Record]] | None:
    """The reader of a file that starts with these lines, if it is in one of the formats."""
    start = "".join(line.strip()[:20] for line in top if not line.startswith(_NOT_JSON))
    if start.startswith('{"'):
        return _json_lines
    if start.startswith("[{"):
        return _json_array
    if arduino.has_pairs(top):
        return arduino.plotter_records
    return _flux if start.startswith((*_FLUX_ANNOTATIONS, ",result,table,")) else None


def as_columns(
    records: Callable[[], Iterator[Record]],
) -> tuple[list[str], Callable[[], Iterator[Row]]]:
    """The name of every field in any record, and the records as rows of those columns."""
    names: dict[str, object] = {}
    for _, fields in records():
        if len(names) < MAX_FIELDS:
            names.update(fields or {})

    def rows() -> Iterator[Row]:
        for line, fields in records():
            yield line, [CUT] if fields is None else [as_cell(fields.get(n)) for n in names]

    return list(names), rows


def as_cell(value: object) -> str:
    """A typed value as a CSV file would have it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _json_lines(text: TextFile) -> Iterator[Record]:
    lines = (
        (line, content.strip().removesuffix(","))
        for line, content in enumerate(text.lines(), 1)
        if content.strip() and not content.startswith(_NOT_JSON)
    )
    for line, content in lines:
        try:
            fields = _fields(from_json(content))
        except ValueError as error:
            if content.endswith("}") or next(lines, None):
                problem = f"not a JSON object on one line ({error})"
                raise bad_recording(text.path, problem, line) from None
            fields = None
        yield line, fields


def _json_array(text: TextFile) -> Iterator[Record]:
    """An array has no lines to speak of, so its records are numbered instead."""
    try:
        yield from enumerate(map(_fields, from_json("".join(text.lines()))), 1)
    except ValueError as error:
        raise bad_recording(text.path, f"not a JSON array of objects ({error})") from None


def _fields(value: object) -> Mapping[str, object] | None:
    if not isinstance(value, dict):
        raise ValueError(f"found {value!r:.40}")
    return flatten(value)


def _flux(text: TextFile) -> Iterator[Record]:
    """Each table of a query's result has a header of its own, with its own tags."""
    names: list[str] = []
    reader = csv.reader(line if line[:1] != "#" else "" for line in text.lines())
    try:
        for cells in filter(any, reader):
            if not names or "_time" in cells:
                names = cells
            elif len(cells) == len(names):
                pairs = zip(names, cells, strict=True)
                yield reader.line_num, {n: c for n, c in pairs if n not in _FLUX_BOOKKEEPING}
            else:
                yield reader.line_num, None
    except csv.Error as error:
        raise bad_recording(text.path, f"not valid CSV ({error})", reader.line_num) from None
