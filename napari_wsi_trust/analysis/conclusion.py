"""From a look to a result."""

from collections.abc import Sequence
from importlib.metadata import version

from torch import Tensor

from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.result.types import Findings, Result
from napari_wsi_trust.result.version_1 import upgraded
from napari_wsi_trust.verdict.rules import judge


def conclude(
    model: Model,
    task_index: int,
    look: Prediction,
    findings: Findings,
    *,
    request: AnalysisRequest,
    device: str,
    seconds: float,
) -> Result:
    task = model.config.tasks[task_index]
    observations = look.observations(task, site_is_new=task.is_new_site(request.site))
    status, reasons = judge(task, observations)
    task_names = [each.name for each in model.config.tasks]
    return Result(
        **vars(findings),
        task=task.name,
        task_was_guessed=observations.task_was_guessed,
        term=observations.term,
        status=status,
        reasons=reasons,
        reason_codes=tuple(upgraded({"reasons": reasons})["reason_codes"]),
        request=request,
        probabilities=named(task.terms, look.probabilities(task)),
        belief=named(task.terms, dirichlet.belief(look.fused)),
        uncertainty=float(dirichlet.uncertainty(look.fused)),
        conflict=observations.conflict,
        router_weights=named(task_names, look.decoding.router_weights),
        assigned_weights=named(task_names, look.decoding.assigned_weights),
        largest_focus_mm=look.largest_focus_mm(task),
        provisional=not look.circumstances.is_last_look,
        seconds=seconds,
        model=model.name,
        model_digest=model.digest,
        device=device,
        version=version("napari-wsi-trust"),
    )


def named(names: Sequence[str], values: Tensor) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))
