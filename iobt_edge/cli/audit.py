"""List each sensor's faults in a recording, which needs no labels."""

import argparse
import sys
from pathlib import Path

from iobt_edge.cli import recordings
from iobt_edge.cli.config import add_settings, load_settings
from iobt_edge.protocol import Refusal, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recordings.add_recording(parser, label="a label column to ignore")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    html = "also write a page with a plot of each sensor (needs the plan extra)"
    parser.add_argument("--html", type=Path, metavar="PAGE", help=html)
    add_settings(parser, "period", "window", "seed")


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    recordings.check_outputs(args, {"--html": args.html})
    if args.html:
        try:
            from iobt_edge.audit.page import page
        except ModuleNotFoundError as missing:
            advice = "in the checkout, pip install '.[plan]'. Text and --json work without it"
            raise Refusal("missing_extra", f"--html needs {missing.name}; {advice}") from None
    recording = recordings.open_recording(args, None, settings)

    from iobt_edge.audit import document, text
    from iobt_edge.audit.run import Audit  # imports Numba
    from iobt_edge.audit.wording import Wording
    from iobt_edge.cli.compiling import load_kernels_for

    audit = Audit(settings, recording.features, recording.held)
    load_kernels_for(settings)
    with recordings.progress_bar("Auditing") as show_progress:
        for block in recording.blocks(with_error_codes=True):
            audit.feed(block)
            show_progress(recording.progress, audit.rows)
    findings, title = audit.finish(), printable(args.file.name)
    if args.html:
        args.html.write_text(page(title, findings, recording), encoding="utf-8")
    if args.json:
        sys.stdout.buffer.write(document.document(findings, recording))
    else:
        recordings.print_lines(text.lines(title, findings, Wording(findings, recording)))
