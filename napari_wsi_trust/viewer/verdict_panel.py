"""The verdict, and the figures behind it."""

import itertools

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_wsi_trust.result.maps import STATUS_COLOURS, Rgb
from napari_wsi_trust.result.types import Result, Status
from napari_wsi_trust.viewer.charts import BarChart, Row, plain_label
from napari_wsi_trust.wording import percent

# Okabe and Ito's colour-blind safe set.
FINDING_COLOURS = ((213, 94, 0), (204, 121, 167), (230, 159, 0), (240, 228, 66))
NEGATIVE_COLOURS = ((86, 180, 233), (0, 158, 115))
UNCERTAIN: Rgb = (150, 150, 150)
BEFORE, AFTER = (150, 150, 150), (0, 158, 115)
STATUS_MEANINGS = {
    Status.SUPPORTED: "Supported",
    Status.REVIEW: "Review: do not rely on this",
    Status.UNFAMILIAR: "Unfamiliar: not what the model knows",
}


class VerdictPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.status, self.headline, self.reasons, self.footer = (plain_label() for _ in range(4))
        self.probabilities = BarChart()
        self.beliefs = BarChart([("uncertainty", UNCERTAIN)])
        self.router = BarChart([("before", BEFORE), ("after favouring the task", AFTER)], paired=True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for label in (self.status, self.headline, self.reasons):
            layout.addWidget(label)
        for title, chart in (
            ("Terms that the model can name", self.probabilities),
            ("Belief in each term, and uncertainty", self.beliefs),
            ("Router weights (not organ probabilities)", self.router),
        ):
            layout.addWidget(plain_label(title, "font-weight: bold; padding-top: 4px"))
            layout.addWidget(chart)
        layout.addWidget(self.footer)

    def set_result(self, result: Result | None) -> None:
        self.setVisible(result is not None)
        if result is None:
            return
        self.status.setText(STATUS_MEANINGS[result.status] + " (provisional)" * result.provisional)
        self.status.setStyleSheet(
            f"background: rgb{STATUS_COLOURS[result.status]}; color: white; font-weight: bold; padding: 4px"
        )
        is_guess = result.status is Status.UNFAMILIAR
        self.headline.setText(f"Nearest guess: {result.headline}" if is_guess else result.headline)
        self.headline.setStyleSheet("font-weight: bold" if is_guess else "font-weight: bold; font-size: 14pt")
        task = f"Task: {result.task}" + " (guessed)" * result.task_was_guessed
        self.reasons.setText("\n".join([task, *(f"• {reason}" for reason in result.reasons)]))

        colours = _term_colours(result)
        self.probabilities.set_rows([Row(t, [(p, colours[t])], percent(p)) for t, p in result.probabilities.items()])
        opinions = [(m.label, m.belief, m.uncertainty) for m in result.magnifications]
        self.beliefs.set_rows(
            [
                Row(name, [*((belief[term], colours[term]) for term in belief), (unsure, UNCERTAIN)], percent(unsure))
                for name, belief, unsure in [*opinions, ("fused", result.belief, result.uncertainty)]
            ]
        )
        self.router.set_rows(
            [
                Row(name, [(before, BEFORE), (after, AFTER)], f"{before:.2f} → {after:.2f}")
                for (name, before), after in zip(
                    result.router_weights.items(), result.assigned_weights.values(), strict=True
                )
            ]
        )
        self.footer.setText(
            f"Conflict between magnifications: {result.conflict:.2f}. "
            f"Examined at high power: {percent(result.magnifications[-1].coverage)}. "
            f"Model {result.model}, {result.seconds:.1f} s on {result.device}. For research use only."
        )


def _term_colours(result: Result) -> dict[str, Rgb]:
    findings, negatives = itertools.cycle(FINDING_COLOURS), itertools.cycle(NEGATIVE_COLOURS)
    return {term: next(negatives if term in result.negative_terms else findings) for term in result.probabilities}
