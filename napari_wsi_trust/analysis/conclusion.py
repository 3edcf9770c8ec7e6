"""From a prediction and its verdict to a result."""

from importlib.metadata import version

from napari_wsi_trust.analysis.feature_file import FeatureFileAnalysis
from napari_wsi_trust.analysis.prediction import Prediction, named
from napari_wsi_trust.analysis.slide import SlideAnalysis
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.result.types import Result, Status
from napari_wsi_trust.verdict.rules import Verdict

RELEASE = version("napari-wsi-trust")


def conclude(
    model: Model,
    analysis: SlideAnalysis | FeatureFileAnalysis,
    prediction: Prediction,
    verdict: Verdict,
    *,
    request: AnalysisRequest,
    validation: str,
    device: str,
    seconds: float,
) -> Result:
    """Gather all that is shown and stored of one prediction."""
    case = verdict.case
    task = case.task
    task_names = [each.name for each in model.config.tasks]
    fused = prediction.fused(task)
    findings = analysis.findings()
    is_screened = bool(task.negatives) and verdict.status is not Status.UNFAMILIAR
    foci = analysis.foci(at_least_one=verdict.points_to_a_place) if is_screened else ()
    is_measured = is_screened and (bool(foci) or findings.slide.mpp is not None)
    planes = analysis.focal_planes if isinstance(analysis, SlideAnalysis) else 1
    return Result(
        **vars(findings),
        task=task.name,
        task_was_guessed=case.measured.task_was_guessed,
        term=verdict.term,
        status=verdict.status,
        reasons=verdict.reasons,
        reason_codes=verdict.codes,
        probabilities=named(task.terms, prediction.probabilities(task)),
        fusion_probability=named(task.terms, prediction.fusion_probabilities(task))[verdict.term],
        belief=named(task.terms, dirichlet.belief(fused)),
        uncertainty=float(dirichlet.uncertainty(fused)),
        conflict=case.opinion.conflict,
        router_weights=named(task_names, prediction.decoding.router_weights),
        assigned_weights=named(task_names, prediction.decoding.assigned_weights),
        foci=foci,
        largest_focus_mm=max((focus.length_mm for focus in foci), default=0.0) if is_measured else None,
        smallest_focus_um=task.smallest_focus_um,
        caveats=task.caveats + ((f"One of {planes} focal planes was read.",) if planes > 1 else ()),
        validation=validation,
        provisional=not prediction.is_last,
        seconds=seconds,
        model=model.name,
        model_digest=model.digest,
        device=device,
        version=RELEASE,
        request=request,
    )
