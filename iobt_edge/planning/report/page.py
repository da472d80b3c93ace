"""Rendering a study as one HTML page."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter

from iobt_edge.features.temporal.names import CLOCK
from iobt_edge.kernels import Indices, Reals
from iobt_edge.planning.comparison import measure
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.information import information, strata
from iobt_edge.planning.report import VIEWS, plots, traffic
from iobt_edge.planning.report.config import config
from iobt_edge.planning.report.headings import headings
from iobt_edge.planning.report.study import BEARABLE, MIN_GAP, Study
from iobt_edge.planning.report.templating import environment
from iobt_edge.planning.report.views import projected
from iobt_edge.planning.significance import credible
from iobt_edge.settings import EngineSettings

DOTS = 1200  # the most in one plot
COMPARED_SENSORS = 16  # the most in the tables of relevance and redundancy
MIN_SKILL = 0.1  # of the way from guessing to perfect, for a plan to be worth following


def page(
    title: str,
    data: Dataset,
    settings: EngineSettings,
    task: str,
    sent: traffic.Traffic,
    study: Study,
    view: str,
) -> str:
    data, answers = _in_numeric_order(data, study.plan.answers)
    off = [name for name in dict.fromkeys(data.sensors) if name not in (*study.kept, CLOCK)]
    guessing, score = 1 / len(data.classes) if data.classes else 0.0, study.plan.result.score
    useful = score.value - guessing > max(MIN_SKILL * (1 - guessing), score.spread)
    templates = environment(__package__)
    templates.filters |= {"score": "{:z.3f}".format, "amount": _amount, "headings": headings}
    return templates.get_template("report.html").render(
        title=title,
        data=data,
        settings=settings,
        method=settings.tasks[task].method,
        measure=measure(data),
        guessing=guessing,
        useful=useful,
        study=study,
        off=off,
        sent=sent,
        limits={"bearable": BEARABLE, "gap": MIN_GAP, "number": traffic.NUMBER_BYTES},
        trade_off=plots.trade_off,
        # A score no better than guessing cannot show which sensors can go.
        config=config(settings, task, len(data.classes), off if useful else ()),
        **_relevance(data.only(credible(data, settings.seed)), study.ranking[:COMPARED_SENSORS]),
        **(_confusion if data.classes else _errors)(data, answers),
        **_view(data, sorted(set().union(*study.subsets)), view),
    )


def _in_numeric_order(data: Dataset, answers: Reals) -> tuple[Dataset, Reals]:
    """If every class is a number, recode them in that order instead of by first appearance."""
    if not data.classes or not all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in data.classes):
        return data, answers
    classes = sorted(data.classes, key=float)
    codes = np.array([*map(classes.index, data.classes), np.nan])  # the last is for no answer
    targets = codes[data.targets.astype(np.int64)].astype(np.float32)
    answers = codes[np.nan_to_num(answers, nan=len(classes)).astype(np.int64)]
    return replace(data, classes=classes, targets=targets), answers


def _amount(number: float, unit: str) -> str:
    return EngFormatter(unit, sep="\N{NO-BREAK SPACE}")(float(f"{number:.3g}"))


def _relevance(data: Dataset, sensors: Sequence[str]) -> dict[str, Any]:
    """Each sensor is represented by its most relevant feature."""
    known, owners = information(data, corrected=True), np.array(data.sensors)
    best = [int(np.where(owners == name, known.relevance, -np.inf).argmax()) for name in sensors]
    shares = (known.relevance[best] / max(known.class_entropy, 1e-12)).clip(0, 1)
    shared = np.nan_to_num([known.uncertainty(feature)[best] for feature in best], posinf=0)
    return {
        "relevance": list(zip(sensors, [data.features[f] for f in best], shares, strict=True)),
        "redundancy": shared.clip(0, 1),
    }


def _confusion(data: Dataset, answers: Reals) -> dict[str, Any]:
    """By true class, the share of each answer; the last column is for no answer."""
    classes = len(data.classes)
    counts = np.zeros((classes, classes + 1), np.int64)
    np.add.at(counts, (strata(data), np.nan_to_num(answers, nan=classes).astype(np.int64)), 1)
    frames = counts.sum(axis=1)
    shares = counts[:, : classes + bool(counts[:, -1].any())] / frames[:, None]
    return {"confusion": shares, "frames": frames, "weakest": int(shares.diagonal().argmin())}


def _errors(data: Dataset, answers: Reals) -> dict[str, Any]:
    rows = _sample(np.zeros(len(data), np.int64))
    errors = abs(answers - data.targets)[~np.isnan(answers)]
    return {
        "fit": plots.predicted_against_true(data.targets[rows], answers[rows]),
        "errors": np.quantile(errors, [0.5, 0.9]).tolist() if len(errors) else None,
    }


def _view(data: Dataset, features: Sequence[int], view: str) -> dict[str, Any]:
    bins, classes = np.unique(strata(data), return_inverse=True)
    ranges = (data.targets[classes == place] for place in range(len(bins)))
    names = data.classes or [f"{span.min():.4g} to {span.max():.4g}" for span in ranges]
    rows, colours = _sample(classes), plots.class_colours(len(names), ordered=not data.classes)
    points = projected(view, data.values[rows][:, features or [0]], classes[rows])
    return {
        "view": VIEWS[view],
        "features": len(features),
        "scatter": plots.scatter(points, classes[rows], colours, headings(names)),
        "legend": list(zip(headings(names), names, colours, strict=True)),
    }


def _sample(classes: Indices) -> Indices:
    """About the same number of frames from each class, spread evenly in time."""
    rows = [np.flatnonzero(classes == place) for place in np.unique(classes)]
    return np.concatenate([group[:: -(-len(group) * len(rows) // DOTS)] for group in rows])
