"""Run a recording through the engine and score its predictions."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import orjson

from iobt_edge.cli.config import add_settings, load_settings
from iobt_edge.cli.recordings import add_recording, progress_bar, row_count, taught_task
from iobt_edge.events import Prediction
from iobt_edge.formats.outputs import payload
from iobt_edge.formats.recording.reader import LABEL_COLUMN, Recording
from iobt_edge.protocol import Refusal
from iobt_edge.replay.metrics import BalancedAccuracy

if TYPE_CHECKING:
    from iobt_edge.replay.run import Replay

MAX_LABEL_DELAY = 999_999  # one less than the longest history
MAX_NAMES_SHOWN = 30  # in one list of the closing summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    parser.add_argument(
        "--out", type=Path, metavar="LINES", help="write each row's prediction as a JSON line"
    )
    parser.add_argument(
        "--summary", type=Path, metavar="JSON", help="write the final selection and the scores"
    )
    parser.add_argument(
        "--label-delay",
        type=row_count,
        default=0,
        metavar="ROWS",
        help="let each label arrive this many rows late (default: 0)",
    )
    parser.add_argument(
        "--state-dir",
        dest="taught_dir",  # never the config's: to try a recording is not to teach the daemon
        type=Path,
        metavar="DIR",
        help="add the labelled frames to this state folder, so that a daemon starts out taught",
    )
    add_settings(parser, "kind", "period", "window", "seed")


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    if args.label_delay > MAX_LABEL_DELAY:
        raise Refusal("bad_usage", f"--label-delay must be at most {MAX_LABEL_DELAY}")
    task, kind = taught_task(settings)
    recording = Recording(args.file, args.label or LABEL_COLUMN, kind, settings.period)
    _refuse_to_overwrite(
        {
            "the recording": args.file,
            "--config": args.config,
            "--out": args.out,
            "--summary": args.summary,
        }
    )

    from iobt_edge.replay.run import Replay  # imports Numba
    from iobt_edge.store.importing import import_examples

    replay = Replay(settings, task, recording.features, args.label_delay, bool(args.taught_dir))
    with ExitStack() as stack:
        keep = args.taught_dir and stack.enter_context(
            import_examples(args.taught_dir.expanduser(), settings, replay.engine)
        )
        out = args.out and stack.enter_context(_create(args.out))
        summary = args.summary and stack.enter_context(_create(args.summary))
        show_progress = stack.enter_context(progress_bar("Replaying"))
        for block in recording.blocks():
            first_row = replay.rows
            predictions = replay.feed(block)
            if out:
                out.writelines(_json_lines(predictions, first_row))
            if keep:
                keep()
            show_progress(recording.progress, replay.rows)
        if summary:
            summary.write(_json_summary(replay))
    text = "\n".join(_closing_summary(replay))
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _refuse_to_overwrite(paths: Mapping[str, Path | None]) -> None:
    given = [(name, path) for name, path in paths.items() if path]
    for (first, one), (second, other) in combinations(given, 2):
        if one.exists() and other.exists():
            same = one.is_file() and one.samefile(other)
        else:
            same = one.resolve() == other.resolve()
        if same:
            raise Refusal("bad_usage", f"{second} would overwrite {first}; choose another file")


def _create(path: Path) -> BinaryIO:
    try:
        return path.open("wb")
    except OSError as error:
        raise Refusal("bad_usage", f"cannot write {path}: {error.strerror}") from None


def _json_lines(predictions: Iterable[Prediction], first_row: int) -> Iterator[bytes]:
    for row, prediction in enumerate(predictions, first_row):
        yield orjson.dumps({"row": row, **payload(prediction)}, option=orjson.OPT_APPEND_NEWLINE)


def _json_summary(replay: Replay) -> bytes:
    scores = {"score": replay.score.value(), "repeat_score": replay.repeat_score.value()}
    return orjson.dumps(
        payload(replay.selection()) | scores,
        option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE,
    )


def _closing_summary(replay: Replay) -> Iterator[str]:
    selection = replay.selection()
    yield f"Rows: {replay.rows:,}, of which {replay.labelled:,} labelled"
    if isinstance(replay.score, BalancedAccuracy) and replay.labelled:
        counts = replay.score.classes.most_common()
        yield "Classes: " + _some([f"{name} ({count:,})" for name, count in counts])
    score, repeat_score = replay.score.value(), replay.repeat_score.value()
    if score is None or repeat_score is None:
        yield "Score: none, as " + (
            "the labels never vary" if replay.labelled else "no row has a label"
        )
    else:
        yield f"Score ({replay.score.name}): {score:.3f}"
        yield f"Repeating the last label: {repeat_score:.3f}"
    yield f"Members: {len(selection.members)}"
    for member in selection.members:
        yield f"  {member.weight:4.0%}  {', '.join(member.features)}"
    shortfall = f" ({selection.shortfall})" if selection.shortfall else ""
    yield f"Sensor losses tolerated: {selection.tolerates}{shortfall}"
    yield f"Sensors in reserve: {_some(selection.reserve)}"
    yield f"Sensors not needed: {_some(selection.unneeded)}"


def _some(names: Sequence[str]) -> str:
    more = len(names) - MAX_NAMES_SHOWN
    shown = ", ".join(names[:MAX_NAMES_SHOWN]) or "none"
    return f"{shown} and {more:,} more" if more > 0 else shown
