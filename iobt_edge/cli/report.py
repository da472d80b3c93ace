"""Write a page on which sensors a site needs, which may fail, and what score to expect."""

import argparse
from pathlib import Path

from iobt_edge.cli.planning import add_dataset, load_dataset
from iobt_edge.cli.recordings import progress_bar, taught_task
from iobt_edge.formats.recording.reader import LABEL_COLUMN, Recording
from iobt_edge.planning.names import CRITERIA, DEFAULT_METHOD, method_named
from iobt_edge.planning.report import VIEWS
from iobt_edge.protocol import Criterion, Refusal, printable
from iobt_edge.settings import Settings

SHORTEST_PERIOD, LONGEST_PERIOD = 0.001, 604_800  # seconds, that the settings allow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("report.html"),
        metavar="HTML",
        help="the page to write (default: %(default)s)",
    )
    parser.add_argument(
        "--method",
        metavar="NAME",
        help=f"one of {', '.join(CRITERIA)} (default: the config's, or {DEFAULT_METHOD})",
    )
    parser.add_argument(
        "--view",
        choices=VIEWS,
        type=str.lower,
        default="pca",
        help="how the chosen features are drawn in two dimensions (default: %(default)s)",
    )


def execute(args: argparse.Namespace) -> None:
    method = _live(args.method) if args.method else None
    _check_out(args.out, {"the recording": args.file, "the config": args.config})
    try:
        from iobt_edge.planning.report.page import page
    except ModuleNotFoundError as missing:
        raise Refusal(
            "missing_extra", f"report needs {missing.name}; in the checkout, pip install '.[plan]'"
        ) from None
    from iobt_edge.planning.report.study import study
    from iobt_edge.planning.report.traffic import traffic

    data, settings = load_dataset(args)
    task, kind = taught_task(settings)
    recording = Recording(args.file, args.label or LABEL_COLUMN, kind, settings.period)
    sent = traffic(recording, settings.period)
    if not data.groups:  # a row is a frame
        settings = _paced(settings, sent.step)
    if method:
        own = settings.tasks[task].model_copy(update={"method": method})
        settings = settings.model_copy(update={"tasks": {task: own}})
    with progress_bar("Planning") as progress:
        found = study(data, settings, settings.tasks[task], sent.rates, progress)
    html = page(printable(args.file.name), data, settings, task, sent, found, args.view)
    args.out.write_text(html, encoding="utf-8")
    print(f"Wrote {printable(str(args.out))}")


def _live(text: str) -> Criterion:
    if (method := method_named(text)) not in CRITERIA:
        raise Refusal(
            "bad_usage",
            f"the daemon cannot run {method}, so no config could match its scores; "
            f"choose from {', '.join(CRITERIA)}, or score it with compare",
        )
    return Criterion(method)


def _check_out(out: Path, inputs: dict[str, Path | None]) -> None:
    """Before the work, which can take minutes."""
    if out.is_dir() or not out.parent.is_dir():
        raise Refusal("bad_usage", f"cannot write {out}: name a file in a folder that exists")
    for name, path in inputs.items():
        if path and path.exists() and out.exists() and out.samefile(path):
            raise Refusal("bad_usage", f"--out would overwrite {name}; choose another file")


def _paced(settings: Settings, step: float) -> Settings:
    """With the recording's own period, unless one was given."""
    if "period" in settings.model_fields_set:
        return settings
    period = min(max(float(f"{step:.3g}"), SHORTEST_PERIOD), LONGEST_PERIOD)
    return settings.model_copy(update={"period": period})
