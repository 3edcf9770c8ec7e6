"""One analysis, as a stream of ever better results."""

import functools
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from napari_wsi_trust.analysis.conclusion import conclude
from napari_wsi_trust.analysis.feature_file import FeatureFileAnalysis
from napari_wsi_trust.analysis.magnification import MagnificationPass
from napari_wsi_trust.analysis.slide import SlideAnalysis
from napari_wsi_trust.annotations.drawing import read_drawing
from napari_wsi_trust.encoder.backbone import resolve_encoder, shapes
from napari_wsi_trust.encoder.download import DownloadProgress
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import preset_of
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.feature_files import is_feature_file
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.model.config import FeatureKind
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.model.ladder import LadderSetting
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.result.types import Findings, Result, Update
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.slide.scope import WHOLE_SLIDE, Scope, united_wkt
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.verdict.rules import Verdict
from napari_wsi_trust.verdict.standing import standing
from napari_wsi_trust.verdict.stopping import should_stop

REDRAW_SECONDS = 1.0

# The encoder is nearly all of the loading time. The model is read anew each time, so it is never stale.
load_encoder = functools.lru_cache(maxsize=1)(Encoder)


class Analyzer:
    """A model and its encoders, ready for any number of slides."""

    def __init__(
        self,
        model: Model,
        device: str = "auto",
        on_download: DownloadProgress | None = None,
    ) -> None:
        self.model = model
        self.device = device
        self._on_download = on_download
        if isinstance(model.config.trained_on, EncoderSpec):
            _ = self.encoders  # Fail before the first slide. A model of feature files may never need them.

    @functools.cached_property
    def encoders(self) -> list[Encoder]:
        trained_on = self.model.config.trained_on
        spec = trained_on if isinstance(trained_on, EncoderSpec) else _encoder_behind(trained_on)
        return self.model.encoders(load_encoder(spec, self.device, self._on_download))

    @property
    def ladder(self) -> LadderSetting:
        trained_on = self.model.config.trained_on
        field_px = self.encoders[0].spec.field_px
        if isinstance(trained_on, FeatureKind) and trained_on.tile_um:
            return (trained_on.tile_um / field_px,)
        return self.model.config.ladder

    @contextmanager
    def open(
        self,
        path: Path,
        task: str | None,
        mpp: float | None,
        *,
        region: shapely.Geometry | None = None,
        scope: Scope = WHOLE_SLIDE,
    ) -> Iterator[SlideAnalysis | FeatureFileAnalysis]:
        index = None if task is None else self.model.config.task_index(task)
        if is_feature_file(path):
            yield FeatureFileAnalysis(self.model, path, index)
            return
        ladder = self.ladder
        with Slide(path) as slide:
            tissue = Tiling(slide, slide.mpp(mpp), ladder, self.encoders, region=region, scope=scope)
            yield SlideAnalysis(self.model, tissue, index)

    def analyze(
        self, path: Path, request: AnalysisRequest, on_update: Callable[[Update], None] | None = None
    ) -> Result:
        """Return the final result."""
        for update in self.stream(path, request):
            if on_update:
                on_update(update)
        assert isinstance(update.findings, Result)
        return update.findings

    def stream(self, path: Path, request: AnalysisRequest) -> Generator[Update, None, None]:
        """Yield progress and ever better findings. The last update carries the final result."""
        scope = request.scope
        if request.region:
            scope = replace(scope, region_wkt=_area_in(request.region, path))
        started = time.perf_counter()
        drawn_at = -np.inf
        current = None
        verdicts: list[Verdict] = []
        yield Update("Finding tissue")
        with self.open(path, request.task, request.mpp, scope=scope) as analysis:
            task = self.model.config.tasks[analysis.task_index]
            device = self.encoders[0].device_name if isinstance(analysis, SlideAnalysis) else "CPU"
            for step in analysis.steps():
                if isinstance(step, MagnificationPass):
                    is_due = step is not current or time.perf_counter() - drawn_at >= REDRAW_SECONDS
                    current = step
                    if is_due:
                        current.weigh()
                        drawn_at = time.perf_counter()
                    yield _progress(current, analysis.findings() if is_due else None)
                    continue
                here = standing(task, self.model.digest, request.site, step.measured.inputs)
                verdicts.append(step.verdict(here.task, request.site))
                result = conclude(
                    self.model,
                    analysis,
                    step,
                    verdicts[-1],
                    request=request,
                    validation=here.words,
                    device=device,
                    seconds=time.perf_counter() - started,
                )
                if (
                    current is None
                    or step.is_last
                    or should_stop(request.effort, verdicts, is_outlined=step.is_outlined)
                ):
                    yield Update("Done", findings=replace(result, provisional=False))
                    return
                yield _progress(current, result)


def _area_in(annotations: Path, path: Path) -> str | None:
    if is_feature_file(path):
        raise TrustError(f"{path.name} is a feature file, which is analysed whole; leave the region out.")
    with Slide(path) as slide:
        return united_wkt([read_drawing(annotations, slide.bounds).area()])


def _encoder_behind(kind: FeatureKind) -> EncoderSpec:
    if kind.spec:
        return kind.spec
    if (preset := preset_of(kind.encoder or "", kind.width)) and kind.tile_um:
        spec = resolve_encoder(preset)
        if shapes(spec)[-1] == kind.width:
            return spec
    raise TrustError(f"This model learnt from feature files ({kind}) and cannot read pixels; give it such files.")


def _progress(magnification: MagnificationPass, findings: Findings | None) -> Update:
    stage = f"{'Looking closer' if magnification.above else 'Surveying'} at {magnification_label(magnification.mpp)}"
    return Update(stage, len(magnification.examined), int(np.count_nonzero(magnification.source.tile_tissue)), findings)
