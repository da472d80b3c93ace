"""Write a page on which sensors a site needs, which may fail, and what score to expect."""

import argparse
from pathlib import Path

from iobt_edge.cli.config import load_settings
from iobt_edge.cli.planning import add_dataset, add_method, dataset_of
from iobt_edge.cli.recordings import is_same_file, labelled_task, open_labelled, progress_bar
from iobt_edge.planning.names import CRITERIA, method_named
from iobt_edge.planning.report import VIEWS
from iobt_edge.protocol import Criterion, Refusal, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    out = "the page to write (default: %(default)s)"
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="HTML", help=out)
    add_method(parser, CRITERIA)
    view = "how the chosen features are drawn in two dimensions (default: %(default)s)"
    parser.add_argument("--view", choices=VIEWS, type=str.lower, default="pca", help=view)


def execute(args: argparse.Namespace) -> None:
    method = _daemon_method(args.method) if args.method else None
    inputs = {"the recording": args.file, "the config": args.config, "the labels": args.label_file}
    _check_out(args.out, inputs)
    try:
        from iobt_edge.planning.report.page import page
    except ModuleNotFoundError as missing:
        message = f"report needs {missing.name}; in the checkout, pip install '.[plan]'"
        raise Refusal("missing_extra", message) from None
    from iobt_edge.planning.report.study import study
    from iobt_edge.planning.report.traffic import traffic

    settings = load_settings(args)
    recording = open_labelled(args, settings)
    data, settings = dataset_of(recording, settings)
    task, sent = labelled_task(settings), traffic(recording, settings.period)
    if method:
        with_method = settings.tasks[task].model_copy(update={"method": method})
        settings = settings.model_copy(update={"tasks": {task: with_method}})
    with progress_bar("Planning") as progress:
        found = study(data, settings, settings.tasks[task], sent.rates, progress)
    html = page(printable(args.file.name), data, settings, task, sent, found, args.view)
    args.out.write_text(html, encoding="utf-8")
    print(f"Wrote {printable(str(args.out))}")


def _daemon_method(text: str) -> Criterion:
    if (method := method_named(text)) not in CRITERIA:
        problem = f"the daemon cannot run {method}, so no config could match its scores"
        advice = f"choose from {', '.join(CRITERIA)}, or score it with compare"
        raise Refusal("bad_usage", f"{problem}; {advice}")
    return Criterion(method)


def _check_out(out: Path, inputs: dict[str, Path | None]) -> None:
    """Check the output path before the work starts, since that can take minutes."""
    if out.is_dir() or not out.parent.is_dir():
        raise Refusal("bad_usage", f"cannot write {out}: name a file in a folder that exists")
    for name, path in inputs.items():
        if path and out.exists() and is_same_file(out, path):
            raise Refusal("bad_usage", f"--out would overwrite {name}; choose another file")
