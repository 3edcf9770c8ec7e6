"""The figures behind the verdict, each with what it means."""

from qtpy.QtWidgets import QWidget

from napari_wsi_trust.result.maps import term_colours
from napari_wsi_trust.result.types import Result, Status
from napari_wsi_trust.viewer.analyze.verdict_panel import UNCERTAIN
from napari_wsi_trust.viewer.widgets.charts import BarChart, Row, plain_label
from napari_wsi_trust.viewer.widgets.controls import column, heading
from napari_wsi_trust.wording import percent

BEFORE = (150, 150, 150)
AFTER = (0, 158, 115)
MEASURES = {
    "Confidence": "The lower of the model's two estimates that its term is right.",
    "Tissue": "The area that the verdict is about, less anything you left out.",
    "Examined": "The share of that tissue which the model has seen at its highest magnification.",
}


class Details(QWidget):
    """All the figures of a verdict, for those who want more than its brief."""

    def __init__(self) -> None:
        super().__init__()
        self.guess = plain_label()
        self.validation = plain_label()
        self.probabilities = BarChart()
        self.conflict = BarChart()
        self.footer = plain_label()
        self.beliefs = BarChart([("uncertainty", UNCERTAIN)])
        self.router = BarChart([("before", BEFORE), ("after favouring the task", AFTER)], paired=True)
        layout = column(self, self.guess, self.validation)
        for title, meaning, *charts in (
            ("Terms", "How the model weighs the only terms it knows for this organ.", self.probabilities),
            (
                "Belief and uncertainty",
                "Each magnification's evidence for the terms above; the grey rest is lack of evidence.",
                self.beliefs,
            ),
            ("Conflict", "How far the magnifications contradict each other, from 0 to 1.", self.conflict),
            (
                "Router weights",
                "How much the model drew on what it learnt from each task, which is not the chance of that organ.",
                self.router,
            ),
            *MEASURES.items(),
        ):
            for widget in (heading(title), plain_label(meaning), *charts):
                layout.addWidget(widget)
        layout.addWidget(self.footer)
        layout.addStretch()

    def set_result(self, result: Result | None) -> None:
        """Show this result's figures, or none."""
        self.setVisible(result is not None)
        if result is None:
            return
        colours = term_colours(result)
        self.probabilities.set_rows(
            [Row(term, [(share, colours[term])], "") for term, share in result.probabilities.items()]
        )
        is_unfamiliar = result.status is Status.UNFAMILIAR
        self.guess.setText(f"Its nearest guess, which is no diagnosis, is {result.term}.")
        self.validation.setText(result.validation)
        self.guess.setVisible(is_unfamiliar)
        opinions = [(each.label, each.belief, each.uncertainty) for each in result.magnifications]
        self.beliefs.set_rows(
            [
                Row(name, [*((belief[term], colours[term]) for term in belief), (unsure, UNCERTAIN)], percent(unsure))
                for name, belief, unsure in [*opinions, ("together", result.belief, result.uncertainty)]
            ]
        )
        self.conflict.set_rows([Row("conflict", [(result.conflict, UNCERTAIN)], f"{result.conflict:.2f}")])
        self.router.set_rows(
            [
                Row(name, [(before, BEFORE), (after, AFTER)], f"{before:.2f} → {after:.2f}")
                for (name, before), after in zip(
                    result.router_weights.items(), result.assigned_weights.values(), strict=True
                )
            ]
        )
        self.footer.setText(f"Model {result.model} ({result.model_digest}), {result.seconds:.1f} s on {result.device}.")
