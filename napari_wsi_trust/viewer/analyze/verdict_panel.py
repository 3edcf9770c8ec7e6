"""The verdict, its reasons, and the three measures that a report would quote."""

from qtpy.QtWidgets import QWidget

from napari_wsi_trust.result.maps import STATUS_COLOURS
from napari_wsi_trust.result.types import Result, Status
from napari_wsi_trust.viewer.widgets.charts import plain_label
from napari_wsi_trust.viewer.widgets.controls import column, row
from napari_wsi_trust.wording import either, percent

STATUS_MEANINGS = {
    Status.SUPPORTED: "Supported",
    Status.REVIEW: "Review: do not rely on this",
    Status.UNFAMILIAR: "Unfamiliar: not what the model knows",
}
OUTDATED_COLOUR = (100, 100, 100)
MEASURES = {
    "Tissue": "The area of the tissue that the verdict is about, less anything you left out.",
    "Examined": "The share of that tissue which the model has seen at its highest magnification.",
    "Largest focus": "The length of the longest group of suspicious patches among those examined, to about one patch.",
}


class VerdictPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.status, self.headline, self.reasons = (plain_label() for _ in range(3))
        self.measures = {name: plain_label() for name in MEASURES}
        for name, label in self.measures.items():
            label.setToolTip(MEASURES[name])
            label.setWordWrap(False)
        column(self, self.status, self.headline, self.reasons, row(*self.measures.values()))

    def set_result(self, result: Result | None, *, is_outdated: bool = False) -> None:
        self.setVisible(result is not None)
        if result is None:
            return
        status = STATUS_MEANINGS[result.status] + " (provisional)" * result.provisional
        self.status.setText("Earlier verdict, not up to date" if is_outdated else status)
        colour = OUTDATED_COLOUR if is_outdated else STATUS_COLOURS[result.status]
        self.status.setStyleSheet(f"background: rgb{colour}; color: white; font-weight: bold; padding: 4px")
        self.headline.setEnabled(not is_outdated)
        is_guess = result.status is Status.UNFAMILIAR
        self.headline.setText(f"Nearest guess: {result.headline}" if is_guess else result.headline)
        self.headline.setStyleSheet("font-weight: bold" if is_guess else "font-weight: bold; font-size: 13pt")
        terms = f"For {result.task} the model can say only {either(list(result.probabilities))}."
        self.reasons.setText("\n".join([terms, *(f"• {reason}" for reason in result.reasons)]))
        for (name, label), figure in zip(self.measures.items(), _measures(result), strict=True):
            label.setText(f"{name}\n{figure}")


def _measures(result: Result) -> tuple[str, str, str]:
    area_mm2 = result.slide.tissue_mm2
    focus_mm = result.largest_focus_mm
    left_out = result.slide.left_out_share
    area = "not measured" if area_mm2 is None else f"{area_mm2:.{2 if area_mm2 < 10 else 0}f} mm²"
    return (
        area + f", {percent(left_out)} left out" * bool(left_out),
        percent(result.magnifications[-1].coverage),
        "not measured" if focus_mm is None else f"{focus_mm:.1f} mm" if focus_mm else "none seen",
    )
