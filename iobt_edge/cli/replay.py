"""Run a recording through the engine and score its predictions."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import orjson

from iobt_edge.cli import recordings
from iobt_edge.cli.config import add_settings, load_settings
from iobt_edge.daemon.process import long_lived
from iobt_edge.events import ExpectedScore, Prediction
from iobt_edge.formats.outputs import payload
from iobt_edge.protocol import Refusal
from iobt_edge.replay.metrics import BalancedAccuracy

if TYPE_CHECKING:
    from iobt_edge.replay.run import Replay

MAX_LABEL_DELAY = 999_999  # one less than the longest history
MAX_NAMES_SHOWN = 30  # in one list of the closing summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recordings.add_recording(parser)
    add = parser.add_argument
    add("--out", type=Path, metavar="LINES", help="write each row's prediction as a JSON line")
    add("--summary", type=Path, metavar="JSON", help="write the final selection and the scores")
    delay = "let each label arrive this many rows late (default: 0)"
    add("--label-delay", type=recordings.row_count, default=0, metavar="ROWS", help=delay)
    # Its `dest` is not `state_dir`: a replay must never write to the configured one.
    train = "add the labelled frames to this state folder, so that a daemon starts out trained"
    add("--state-dir", dest="import_dir", type=Path, metavar="DIR", help=train)
    add_settings(parser, "kind", "period", "window", "seed")


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    if args.label_delay > MAX_LABEL_DELAY:
        raise Refusal("bad_usage", f"--label-delay must be at most {MAX_LABEL_DELAY}")
    recordings.check_outputs(args, {"--out": args.out, "--summary": args.summary})
    task, recording = recordings.labelled_task(settings), recordings.open_labelled(args, settings)

    with long_lived():
        from iobt_edge.cli.compiling import load_kernels_for  # these import Numba
        from iobt_edge.replay.clock import local_time_of
        from iobt_edge.replay.period import with_usual_period
        from iobt_edge.replay.run import Replay
        from iobt_edge.store.importing import import_examples

    for_daemon = bool(args.import_dir)
    if not for_daemon:  # which can use only the features that its own period gives
        settings = with_usual_period(settings, recording)
    local_time = local_time_of(recording, system_zone=for_daemon)
    replay = Replay(
        settings, task, recording.features, args.label_delay, for_daemon, local_time, recording.held
    )
    load_kernels_for(settings)
    with ExitStack() as stack:
        store_examples = args.import_dir and stack.enter_context(
            import_examples(args.import_dir.expanduser(), settings, replay.engine)
        )
        out = args.out and stack.enter_context(_create(args.out))
        summary = args.summary and stack.enter_context(_create(args.summary))
        show_progress = stack.enter_context(recordings.progress_bar("Replaying"))
        for block in recording.blocks():
            first_row, predictions = replay.rows, replay.feed(block)
            if out:
                out.write(_json_lines(predictions, first_row))
            if store_examples:
                store_examples()
            show_progress(recording.progress, replay.rows)
        if summary:
            scores = {"score": replay.score.value(), "repeat_score": replay.repeat_score.value()}
            fields = payload(replay.engine.selection(task)) | scores
            summary.write(orjson.dumps(fields, option=orjson.OPT_INDENT_2) + b"\n")
    recordings.print_lines(_closing_summary(replay))


def _json_lines(predictions: Iterable[Prediction], first_row: int) -> bytes:
    """Each prediction's payload, with the row's number as its first field."""
    return b"".join(
        [
            b'{"row":%d,%b\n' % (row, orjson.dumps(payload(prediction))[1:])
            for row, prediction in enumerate(predictions, first_row)
        ]
    )


def _create(path: Path) -> BinaryIO:
    try:
        return path.open("wb")
    except OSError as error:
        raise Refusal("bad_usage", f"cannot write {path}: {error.strerror}") from None


def _expected_lines(expected: ExpectedScore) -> Iterator[str]:
    score = "unknown" if expected.score is None else f"{expected.score:.3f}"
    yield f"To expect once labels stop: {score}" + (
        f" ({expected.reason})" if expected.reason else ""
    )
    if recalls := [f"{name} {r:.2f}" for name, r in expected.by_class.items() if r is not None]:
        yield f"  Recall: {recordings.name_list(recalls, MAX_NAMES_SHOWN)}"


def _closing_summary(replay: "Replay") -> Iterator[str]:
    selection = replay.engine.selection(replay.task)
    yield f"Rows: {replay.rows:,}, of which {replay.labelled:,} labelled"
    if isinstance(replay.score, BalancedAccuracy) and replay.labelled:
        classes = [f"{name} ({count:,})" for name, count in replay.score.classes.most_common()]
        yield f"Classes: {recordings.name_list(classes, MAX_NAMES_SHOWN)}"
    score, repeat_score = replay.score.value(), replay.repeat_score.value()
    if score is None or repeat_score is None:
        why = "the labels never vary" if replay.labelled else "no row has a label"
        yield f"Score: none, as {why}"
    else:
        yield f"Score ({replay.score.name}): {score:.3f}"
        yield f"Repeating the last label: {repeat_score:.3f}"
    yield from _expected_lines(selection.expected)
    yield f"Members: {len(selection.members)}"
    for member in selection.members:
        yield f"  {member.weight:4.0%}  {', '.join(member.features)}"
    shortfall = f" ({selection.shortfall})" if selection.shortfall else ""
    yield f"Sensor losses tolerated: {selection.tolerates}{shortfall}"
    yield f"Sensors in reserve: {recordings.name_list(selection.reserve, MAX_NAMES_SHOWN)}"
    yield f"Sensors not needed: {recordings.name_list(selection.unneeded, MAX_NAMES_SHOWN)}"
