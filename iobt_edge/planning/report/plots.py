"""Plots as inline SVG, small enough for a phone. Of a name, only its heading is drawn in one."""

import io
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.planning.report.study import Option

# Each shows on both a light and a dark page. The page's style colours the text.
BLUE, AMBER, GREY = "#3b82f6", "#d97706", "#888888"


def class_colours(count: int, ordered: bool) -> list[str]:
    if ordered:
        return [to_hex(colormaps["plasma"](share)) for share in np.linspace(0.15, 0.85, count)]
    return [to_hex(colormaps["tab20"](2 * place % 20 + place // 10 % 2)) for place in range(count)]


def trade_off(
    options: Sequence[Option], plan: Option, cost: str, title: str, unit: str = ""
) -> Markup:
    """The scores against the options' attribute `cost`."""
    axes = _axes(4.0, 2.7)
    options = sorted(options, key=lambda option: getattr(option, cost))
    # One sensor or member scores nothing after a loss, which would flatten all that matters.
    plural = [option for option in options if option.sensors > 1 and option.members > 1]
    curves = (AMBER, "s--", plural, "worst_loss"), (BLUE, "o-", options, "score")
    for colour, line, shown, which in curves:
        costs = [getattr(option, cost) for option in shown]
        scores = [getattr(option.result, which) for option in shown]
        values, spreads = np.reshape([(s.value, s.spread) for s in scores], (-1, 2)).T
        band = values - spreads, np.minimum(values + spreads, 1)
        axes.fill_between(costs, *band, fc=colour, alpha=0.16)
        axes.plot(costs, values, line, color=colour, markersize=3.5, linewidth=1.5)
    axes.axvline(getattr(plan, cost), color=GREY, linestyle=":", linewidth=1.5)
    axes.set(xlabel=title, ylabel="score", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5], integer=not unit))
    axes.xaxis.set_major_formatter(EngFormatter(unit))
    return _svg(axes)


def predicted_against_true(labels: Readings, answers: Reals) -> Markup:
    axes = _axes(4.2, 4.0)
    axes.plot(labels, answers, "o", color=BLUE, markersize=3, markeredgewidth=0, alpha=0.5)
    axes.plot(*2 * [[labels.min(), labels.max()]], color=GREY, linewidth=1)
    axes.set(xlabel="true", ylabel="predicted")
    return _svg(axes)


def scatter(
    points: Reals, classes: Indices, colours: Sequence[str], headings: Sequence[str]
) -> Markup:
    """A scatter plot, with each class's heading beside its most central frame."""
    axes = _axes(4.6, 4.2)
    for place in np.unique(classes).tolist():
        group, colour = points[classes == place], colours[place]
        axes.plot(*group.T, "o", color=colour, markersize=3.2, markeredgewidth=0, alpha=0.75)
        centre = group[((group - np.median(group, axis=0)) ** 2).sum(axis=1).argmin()]
        axes.annotate(headings[place], centre, (2, 2), textcoords="offset points", weight="bold")
    axes.set(xticks=[], yticks=[])
    return _svg(axes)


def _axes(width: float, height: float) -> Axes:
    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.grid(color=GREY, alpha=0.25, linewidth=0.6)
    return axes


def _svg(axes: Axes) -> Markup:
    out, metadata = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    assert isinstance(axes.figure, Figure)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "iobt-edge"}):
        axes.figure.savefig(out, format="svg", transparent=True, metadata=metadata)
    return Markup(out.getvalue()[out.getvalue().index("<svg") :])
