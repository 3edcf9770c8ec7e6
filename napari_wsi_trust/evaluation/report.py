"""An evaluation as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_wsi_trust.export.pages import page

METRIC_NAMES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "recall": "Macro recall",
    "precision": "Macro precision",
    "kappa": "Kappa",
    "mcc": "MCC",
}
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#999999"
Figures = dict[str, Any]


def report_page(figures: Figures) -> str:
    """Return the page of what `metrics.json` holds."""
    # A term with dollar signs must not be read as mathematics.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "svg.fonttype": "none", "svg.hashsalt": ""}):
        plots = {
            name: {title: _svg(plot, task) for title, plot in PLOTS.items()} for name, task in figures["tasks"].items()
        }
    return page("evaluation.html", **figures, plots=plots, metric_names=METRIC_NAMES)


def _svg(plot: Callable[[Axes, Figures], None], task: Figures) -> str:
    figure = Figure((3.6, 2.9), layout="constrained")
    content = io.BytesIO()
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    plot(axes, task)
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()


def _confusion(axes: Axes, task: Figures) -> None:
    counts = task["confusion"]
    numbers = [str(number) for number in range(1, len(task["terms"]) + 1)]
    shares = [[count / max(sum(row), 1) for count in row] for row in counts]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for true, row in enumerate(counts):
        for named, count in enumerate(row):
            axes.text(
                named, true, count, ha="center", va="center", color="white" if shares[true][named] > 0.5 else "black"
            )
    axes.set_xticks(range(len(numbers)), numbers)
    axes.set_yticks(range(len(numbers)), numbers)
    axes.set(xlabel="Term named", ylabel="True term")


def _reliability(axes: Axes, task: Figures) -> None:
    stated, right, cases = ([each[key] for each in task["reliability"]] for key in ("probability", "accuracy", "cases"))
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.plot(stated, right, color=BLUE)
    axes.scatter(stated, right, [10 + 200 * count / task["cases"] for count in cases], BLUE, clip_on=False)
    axes.set(xlabel="Probability given to the term", ylabel="Share right", xlim=(0, 1), ylim=(0, 1))


def _risk_coverage(axes: Axes, task: Figures) -> None:
    axes.plot(*([point[key] for point in task["risk_coverage"]] for key in ("coverage", "risk")), color=BLUE)
    if task["supported_wrong_share"] is not None:
        point = task["supported_share"], task["supported_wrong_share"]
        axes.scatter(*point, color=ORANGE, label="supported", zorder=3, clip_on=False)
        axes.legend(frameon=False)
    axes.set(xlabel="Share of cases, most confident first", ylabel="Share wrong", xlim=(0, 1), ylim=(0, None))


def _bars(axes: Axes, values: dict[str, float], label: str) -> None:
    bars = axes.barh(range(len(values)), list(values.values()), color=BLUE, tick_label=[name[:24] for name in values])
    axes.bar_label(bars, fmt="%.3f", padding=2)
    axes.set(xlabel=label, xlim=(0, 1.2), xticks=[0, 0.5, 1])
    axes.invert_yaxis()


def _magnifications(axes: Axes, task: Figures) -> None:
    metric = "accuracy" if task["metrics"]["auc"]["value"] is None else "auc"
    _bars(axes, {name: scores[metric] for name, scores in task["magnifications"].items()}, METRIC_NAMES[metric])


PLOTS: dict[str, Callable[[Axes, Figures], None]] = {
    "Confusion": _confusion,
    "Reliability": _reliability,
    "Risk and coverage": _risk_coverage,
    "Each magnification against the fusion": _magnifications,
    "Router weights": lambda axes, task: _bars(axes, task["router_weights"], "Mean weight of each task's expert"),
}
