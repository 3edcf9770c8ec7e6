"""The slide's name, the verdict, its reasons, and in brief the figures behind it."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_wsi_trust.export.sentences import area_text, length_text, overridden_scale, scale_note
from napari_wsi_trust.result.maps import Rgb, offers_terms, verdict_look
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.viewer.analyze.settings import Settings
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.widgets.charts import BarChart, Row, plain_label
from napari_wsi_trust.viewer.widgets.controls import OneLine, button, column, row, scrolling
from napari_wsi_trust.wording import either, percent

UNCERTAIN: Rgb = (150, 150, 150)
ROUTER_COLOUR: Rgb = (0, 140, 190)
NO_VERDICT_COLOUR: Rgb = (100, 100, 100)
SMALL = "font-size: 8pt"
SHARE_OF_DOCK = 0.5
# The least and the most, in lines of text.
HEIGHT_LINES = 15, 26
MOST_BARS = 4


class VerdictPanel(QWidget):
    """Long reasons scroll within it."""

    stated_scale_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.name = OneLine("font-weight: bold")
        self.status = OneLine()
        self.headline = plain_label(style="font-weight: bold; font-size: 12pt")
        self.decisions = plain_label(style="font-weight: bold")
        self.reasons = plain_label(style=SMALL)
        self.caveat = plain_label(style=SMALL)
        self.scale = plain_label(style=f"{SMALL}; background: rgb(240, 200, 60); color: black; padding: 2px")
        self.restore_scale = button("Use the file's", self.stated_scale_wanted.emit)
        self.measures = OneLine(SMALL)
        self.origin = OneLine(SMALL)
        self.uncertainty = BarChart()
        self.router = BarChart()
        self.brief = QWidget(styleSheet="font-size: 7pt")
        self.status.setContentsMargins(5, 3, 5, 3)
        self._lay_out()

    def _lay_out(self) -> None:
        words = QWidget()
        column(words, self.headline, self.decisions, self.reasons, self.caveat).addStretch()
        self.words = scrolling(words)
        halves = []
        for title, chart, meaning in (
            ("Uncertainty", self.uncertainty, "How little evidence each magnification found."),
            ("Router weights", self.router, "How much the model drew on what it learnt from each organ."),
        ):
            halves.append(QWidget(toolTip=meaning))
            layout = column(halves[-1], plain_label(title, "font-weight: bold"), chart)
            layout.setSpacing(0)
            layout.addStretch()
        charts = row(*halves)
        charts.setSpacing(10)
        charts.setStretch(0, 4)
        charts.setStretch(1, 5)
        column(self.brief, charts)
        scale = row(self.scale, self.restore_scale)
        scale.setStretch(0, 1)
        parts = self.name, self.status, scale, self.words, self.measures, self.brief, self.origin
        column(self, *parts).setStretchFactor(self.words, 1)
        self.words.setMinimumHeight(1)
        self.take_share_of(0)

    def take_share_of(self, dock_height_px: int) -> None:
        """Take a height that depends on the dock's alone, so that no verdict moves what lies below."""
        least_px, most_px = (lines * self.fontMetrics().height() for lines in HEIGHT_LINES)
        self.setFixedHeight(min(max(round(SHARE_OF_DOCK * dock_height_px), least_px), most_px))

    def show_verdict(self, subject: Subject | None, settings: Settings, *, is_outdated: bool) -> None:
        """Show the slide and its verdict. Without one, the lab, model and limits are those of the next."""
        result = subject.result if subject else None
        self.name.setText(subject.path.name if subject else "No slide is open")
        self._show_scale(subject)
        self._show_banner(result, is_outdated)
        self.headline.setText(result.headline if result else "")
        self.headline.setEnabled(not is_outdated)
        self.decisions.setText(_decisions_in_words(subject.review, result) if subject and subject.review else "")
        self.reasons.setText(_reasons_in_words(result) if result else "")
        for label in (self.headline, self.decisions, self.reasons):
            label.setVisible(bool(label.text()))
        self.measures.setText(_measures_in_words(result) if result else "")
        self.brief.setVisible(result is not None)
        if result:
            self._show_brief(result)
        lab = (result.site or "not recorded") if result else settings.lab.value
        model = result.model if result else settings.model.value.name
        self.caveat.setText(" ".join(result.caveats if result else settings.caveats))
        self.origin.setText(f"Lab: {lab} · Model: {model} · Research only")

    def _show_banner(self, result: Result | None, is_outdated: bool) -> None:
        if result is None:
            words, colour = "No verdict yet", NO_VERDICT_COLOUR
        elif is_outdated:
            words, colour = "Earlier verdict, not up to date", NO_VERDICT_COLOUR
        elif result.provisional:
            words, colour = "Still looking: this verdict is provisional", NO_VERDICT_COLOUR
        else:
            words, colour = verdict_look(result)
        self.status.setText(words)
        style = f"OneLine {{ background: rgb{colour}; color: white; font-weight: bold }}"
        if style != self.status.styleSheet():
            self.status.setStyleSheet(style)

    def _show_scale(self, subject: Subject | None) -> None:
        note = ""
        if subject and subject.slide:
            note = overridden_scale(subject.mpp, subject.stated_mpp)
        elif subject and subject.result:
            note = scale_note(subject.result)
        planes = subject.slide.focal_planes if subject and subject.slide else 1
        self.scale.setText(f"{note} Only one of its {planes} focal planes is shown.".strip() if planes > 1 else note)
        self.scale.setVisible(bool(self.scale.text()))
        self.restore_scale.setVisible(bool(note and subject and subject.stated_mpp))

    def _show_brief(self, result: Result) -> None:
        opinions = [(each.label.split()[0], each.uncertainty) for each in result.magnifications[1 - MOST_BARS :]]
        opinions.append(("together", result.uncertainty))
        self.uncertainty.set_rows([Row(name, [(share, UNCERTAIN)], percent(share)) for name, share in opinions])
        weights = sorted(result.router_weights.items(), key=lambda item: -item[1])[:MOST_BARS]
        self.router.set_rows([Row(name, [(weight, ROUTER_COLOUR)], f"{weight:.2f}") for name, weight in weights])


def _reasons_in_words(result: Result) -> str:
    lines = [f"• {reason}" for reason in result.reasons]
    if offers_terms(result):
        if result.term in result.negative_terms and result.smallest_focus_um:
            lines.append(f"A focus under {length_text(result.smallest_focus_um / 1000)} may be missed.")
        terms = either([f"“{term}”" for term in result.probabilities])
        lines.append(f"For {result.task} the model can say only {terms}.")
    return "\n".join(lines)


def _decisions_in_words(review: Review, result: Result | None) -> str:
    confirmed = [focus for focus in review.foci if focus.is_confirmed]
    sentences = []
    if confirmed:
        longest = length_text(max(focus.length_mm for focus in confirmed))
        size = longest if len(confirmed) == 1 else f"up to {longest}"
        sentences.append(f"You confirmed {_foci(len(confirmed))}, {size} long.")
        if result and result.term in result.negative_terms:
            sentences.append("This slide is not negative.")
    if review.rejected_foci:
        sentences.append(f"You rejected {_foci(len(review.rejected_foci))}.")
    return " ".join(sentences)


def _foci(count: int) -> str:
    return "1 focus" if count == 1 else f"{count} foci"


def _measures_in_words(result: Result) -> str:
    measures = [f"Confidence {percent(result.confidence)}"] if offers_terms(result) else []
    if result.slide.tissue_mm2 is not None:
        measures.append(area_text(result.slide.tissue_mm2))
    measures.append(f"{percent(result.magnifications[-1].coverage)} examined")
    if result.slide.left_out_share:
        measures.append(f"{percent(result.slide.left_out_share)} left out")
    return " · ".join(measures)
