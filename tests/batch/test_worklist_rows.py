"""What the Worklist knows of a folder, without a window."""

import shutil
from dataclasses import replace

import pytest
from cohorts import write_sheet
from verdicts import FOCUS, verdict

from napari_wsi_trust import TrustError
from napari_wsi_trust.batch.already_done import analysis_key
from napari_wsi_trust.batch.cases import Case
from napari_wsi_trust.batch.results import ResultsFolder, keep_result
from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.result.store import with_slide_at
from napari_wsi_trust.viewer.worklist.listing import Listing
from napari_wsi_trust.viewer.worklist.slides import Agreement, ListedSlide, Question


@pytest.fixture
def result(planted_result, tmp_path):
    (tmp_path / "slides").mkdir()
    return with_slide_at(planted_result, shutil.copy(planted_result.slide.path, tmp_path / "slides" / "a.scn"))


@pytest.fixture
def listing(tmp_path):
    for name in ("S24-100-1.svs", "S24-100-2.svs", "b.svs", "c.svs"):
        (tmp_path / name).write_text(name)
    return Listing.of(tmp_path)


def names(rows):
    return [f"[{row.name}]" if isinstance(row, Case) else row.stem for row in rows]


def test_a_row_has_a_result_only_of_the_same_question(result):
    keep_result(result)

    def is_answered(**changes):
        return Question(replace(result.request, **changes)).look_up(result.slide.path).result is not None

    assert is_answered() and is_answered(effort=Effort.QUICK) and is_answered(mpp=result.slide.mpp)
    assert not any(is_answered(**change) for change in ({"task": "lung"}, {"mpp": 2.0}, {"site": "another lab"}))
    assert not is_answered(effort=Effort.THOROUGH)


def test_the_users_scale_and_rejections_hold_in_the_worklist(result):
    keep_result(replace(result, slide=replace(result.slide, mpp=5.0), request=replace(result.request, mpp=5.0)))
    assert Question(result.request).result_for(result.slide.path) is None  # A mistyped scale ends with its box.
    review = Review().with_decision(FOCUS, False, result)
    save_review(result.slide.path, review, mpp=2.0)
    request = Question(replace(result.request, mpp=5.0)).request_for(result.slide.path)
    assert (request.mpp, request.scope) == (2.0, review.scope)


def test_a_batchs_results_are_listed_without_analysing_again(result, tmp_path):
    ResultsFolder(tmp_path / "out").save(result, analysis_key(result.slide.path, result.request))
    listing = Listing.of(tmp_path / "out")
    [slide] = listing.slides
    assert Question(result.request, listing.batch_results).look_up(slide).result.confidence == result.confidence


def test_a_disagreement_is_not_hidden_by_rejecting_the_foci(planted_result):
    finding = verdict(planted_result, "clear", finding=True)
    negative = verdict(planted_result, "review", finding=False)

    def agreement(result, review):
        return ListedSlide(path=result.slide.path, result=result, review=review).agreement

    assert agreement(negative, Review(negative.term.upper())) is Agreement.AGREED
    assert agreement(finding, Review(negative.term)) is Agreement.DISAGREED
    assert agreement(negative, Review("Crohn's disease")) is Agreement.OWN_WORDS
    assert agreement(verdict(finding, "unfamiliar", finding=True), Review(finding.term)) is Agreement.NOT_COMPARED
    swayed = Review().with_decision(FOCUS, False, finding).with_term(negative.term, negative)
    assert agreement(negative, swayed) is Agreement.DISAGREED


def test_cases_are_ordered_filtered_and_counted(listing, planted_result, tmp_path):
    finding = verdict(planted_result, "clear", finding=True)
    negative = verdict(planted_result, "clear", finding=False)
    for name, result, term in (
        ("S24-100-1", negative, None),
        ("S24-100-2", finding, negative.term),
        ("c", negative, None),
    ):
        listing.update(ListedSlide(path=tmp_path / f"{name}.svs", result=result, review=Review(term)))
    listing.put_in_order()
    assert names(listing.rows("All slides", "", None)) == ["[S24-100]", "S24-100-1", "S24-100-2", "c", "b"]
    assert names(listing.rows("Where I disagreed", "", tmp_path / "b.svs")) == ["[S24-100]", "S24-100-2", "b"]
    assert names(listing.rows("Negatives", "s24", None)) == ["[S24-100]", "S24-100-1"]
    assert listing.conclusion(listing.cases[0]).headline == finding.headline
    assert listing.counts() == "3 of 4 analysed. 1 with your term: 1 disagreed."


def test_a_sheet_places_slides_and_its_other_rows_are_named(listing, tmp_path):
    rows = [["Slide", "Case ID"], ["b", "7"], ["C.svs", "7"], ["missing", "8"], ["S24-100-1", ""]]
    assert listing.assign_from_sheet(write_sheet(tmp_path / "cases.csv", rows)) == [4, 5]
    listing.regroup()
    assert names(listing.rows("All slides", "", None))[:3] == ["[7]", "b", "c"]
    with pytest.raises(TrustError, match="into a second case"):
        listing.assign_from_sheet(write_sheet(tmp_path / "cases.csv", [*rows, ["b.svs", "9"]]))
