"""The demo's console output. A terminal also gets a live line with the latest predictions."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from rich import get_console
from rich.live import Live
from rich.text import Text

from iobt_edge.demo.client import CheckedPrediction

_INDENT = "   "
_SHOWN_PREDICTIONS = 20  # on the live line


def show(line: str, style: str = "") -> None:
    get_console().print(Text(line, style), soft_wrap=True)


def show_detail(line: str, style: str = "") -> None:
    show(_INDENT + line, style)


def live_line(predictions: Sequence[CheckedPrediction]) -> AbstractContextManager[object]:
    """While the context is open, keep the end of a growing list in view below the output."""

    def render() -> Text:
        line, recent = Text(f"\n{_INDENT}", no_wrap=True), predictions[-_SHOWN_PREDICTIONS:]
        if recent:
            now = recent[-1]
            line.append(f"pump {now.truth:<10}  predicted {now.prediction or '-':<10}  ")
            line.append(f"{now.members:>2} members  ", "dim")
        for each in recent:
            line.append(*((".", "green") if each.prediction == each.truth else ("x", "red")))
        return line

    if not get_console().is_interactive:
        return nullcontext()
    return Live(get_renderable=render, refresh_per_second=10, transient=True)
