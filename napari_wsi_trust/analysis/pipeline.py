"""One analysis, as a stream of ever better results."""

import functools
import itertools
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from napari_wsi_trust.analysis.conclusion import Case
from napari_wsi_trust.analysis.effort import Effort
from napari_wsi_trust.analysis.fields import FieldSource
from napari_wsi_trust.analysis.rung import Rung, standardised_cells
from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.nn.download import DownloadProgress
from napari_wsi_trust.nn.encoder import Encoder
from napari_wsi_trust.nn.model import load_model
from napari_wsi_trust.nn.pooling import tissue_mean
from napari_wsi_trust.nn.selection import in_attention_order, select_patches
from napari_wsi_trust.result.types import Findings, Result, SlideRecord, Status, Update
from napari_wsi_trust.slide.formats import fingerprint
from napari_wsi_trust.slide.geometry import Grid
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue import THUMBNAIL_LONGEST_PX, TissueMask, find_tissue

FIRST_LOOK_FIELDS = 10
GUESS_FIELDS = 8
# Small on a CPU, where it is no slower and Stop takes effect sooner.
CPU_BATCH_FIELDS, GPU_BATCH_FIELDS = 8, 32
REDRAW_SECONDS = 1.0
STORED_THUMBNAIL_PX = 768

# The encoder is nearly all of the loading time. The model is read anew each time, so it is never stale.
_load_encoder = functools.lru_cache(maxsize=1)(Encoder)


class Analyzer:
    """A loaded model and its encoder, ready for any number of slides."""

    def __init__(self, model: Path, device: str = "auto", on_download: DownloadProgress | None = None) -> None:
        self.model = load_model(model)
        self.encoder = _load_encoder(self.model.config.encoder, device, on_download)

    def analyze(
        self,
        path: Path,
        task: str | None,
        mpp: float | None,
        effort: Effort,
        on_update: Callable[[Update], None] | None = None,
    ) -> Result:
        for update in self.stream(path, task, mpp, effort):
            if on_update:
                on_update(update)
        assert isinstance(update.findings, Result)
        return update.findings

    def stream(self, path: Path, task: str | None, mpp: float | None, effort: Effort) -> Generator[Update, None, None]:
        """Survey all tissue, then look at 10, 20, 40... fields of each finer rung, concluding after each look."""
        started = time.perf_counter()
        with Slide(path) as slide:
            yield Update("Finding tissue")
            case = self._open_case(slide, task, slide.mpp(mpp))
            survey, *zooms = case.rungs
            yield from self._examine(case, survey, np.flatnonzero(survey.waiting()).tolist())
            looks: list[tuple[str, Status]] = []
            for doublings in itertools.count():
                for rung in zooms:
                    yield from self._examine(case, rung, _next_fields(rung, FIRST_LOOK_FIELDS * 2**doublings))
                has_more = any(rung.waiting().any() for rung in zooms)
                if not zooms[-1].examined:
                    if has_more:
                        continue
                    raise _undecodable(slide)
                result = case.conclude(time.perf_counter() - started)
                looks.append((result.term, result.status))
                if not has_more or effort.is_spent(looks):
                    yield Update("Done", findings=replace(result, provisional=False))
                    return
                yield _progress(zooms[-1], result)

    def _examine(self, case: Case, rung: Rung, fields: list[int]) -> Iterator[Update]:
        batch = CPU_BATCH_FIELDS if self.encoder.device.type == "cpu" else GPU_BATCH_FIELDS
        drawn_at = -np.inf
        for start in range(0, len(fields), batch):
            rung.examine(fields[start : start + batch])
            is_due = time.perf_counter() - drawn_at >= REDRAW_SECONDS
            if is_due:
                rung.weigh()
                drawn_at = time.perf_counter()
            yield _progress(rung, case.findings() if is_due else None)
        rung.weigh()

    def _open_case(self, slide: Slide, task_name: str | None, mpp: float) -> Case:
        ladder, tasks = self.model.ladder, self.model.config.tasks
        if not ladder.rungs_resolved(mpp):
            raise ScaleError(
                f"{slide.path.name} is too coarse at {mpp:.3g} µm/px; check the scale, "
                f"or use a scan at {magnification_label(ladder.mpps[-1])} or finer."
            )
        task = None if task_name is None else self.model.config.task_index(task_name)
        mask = find_tissue(slide, mpp)
        sources = self._field_sources(slide, mask, mpp)
        if not sources[-1].field_tissue.any():
            if mask.damage:
                raise _undecodable(slide)
            raise TrustError(f"No tissue was found on {slide.path.name}; check that it is the right slide and scale.")
        chosen = self._most_familiar_task(sources[-1]) if task is None else task
        rungs: list[Rung] = []
        for index, source in enumerate(sources):
            rungs.append(Rung(self.model, index, chosen, source, rungs[-1] if rungs else None))
        return Case(
            model=self.model,
            device_name=self.encoder.device_name,
            slide=_slide_record(slide, mpp, mask, sources[-1]),
            overview_is_damaged=bool(mask.damage),
            task=chosen,
            task_was_guessed=task is None and len(tasks) > 1,
            rungs=rungs,
        )

    def _field_sources(self, slide: Slide, mask: TissueMask, mpp: float) -> list[FieldSource]:
        grid = Grid.covering(slide.bounds, self.encoder.spec.field_px * self.model.ladder.mpps[0] / mpp)
        sources, within = [], None
        for cells_per_side in self.model.ladder.cells_per_side:
            source = FieldSource(slide, mask, self.encoder, grid, cells_per_side, within)
            sources.append(source)
            grid, within = source.cell_grid, source.cell_tissue > 0
        return sources

    def _most_familiar_task(self, finest: FieldSource) -> int:
        """From a few well-filled fields, spread over the slide."""
        full = np.flatnonzero(finest.field_tissue >= finest.field_tissue.max() / 2)
        fields = finest.embed([int(part[len(part) // 2]) for part in np.array_split(full, GUESS_FIELDS) if len(part)])
        if not fields:
            raise TrustError("The slide is too damaged to guess its organ; choose a task.")
        cells, tissue = standardised_cells(self.model, len(self.model.ladder.mpps) - 1, finest, fields)
        return int(self.model.network.familiarity.organ_shares(tissue_mean(cells, tissue), tissue.mean(-1)).argmax())


def _next_fields(rung: Rung, total: int) -> list[int]:
    """The fields that bring a rung up to `total`: on its first look the NMS-PS picks, then in attention order."""
    assert rung.above is not None
    waiting = rung.waiting()
    if not rung.examined:
        rung.picks = select_patches(rung.above.heat, waiting, FIRST_LOOK_FIELDS)
    first = [] if rung.examined else rung.picks
    return list(dict.fromkeys(first + in_attention_order(rung.above.heat, waiting)))[: total - len(rung.examined)]


def _progress(rung: Rung, findings: Findings | None) -> Update:
    stage = f"{'Looking closer' if rung.above else 'Surveying'} at {magnification_label(rung.mpp)}"
    return Update(stage, len(rung.examined), int(np.count_nonzero(rung.source.field_tissue)), findings)


def _slide_record(slide: Slide, mpp: float, mask: TissueMask, finest: FieldSource) -> SlideRecord:
    # As fine as the mask, so that overlays follow the tissue's edge and not the cells'.
    parts = int(np.clip(THUMBNAIL_LONGEST_PX // max(finest.cell_grid.shape), 1, 14))
    grid = finest.cell_grid.split(parts)
    is_tissue_cell = (finest.cell_tissue > 0).repeat(parts, axis=0).repeat(parts, axis=1)
    shrink = -(-max(mask.thumbnail.shape) // STORED_THUMBNAIL_PX)
    return SlideRecord(
        path=slide.path.resolve(),
        fingerprint=fingerprint(slide.path),
        mpp=mpp,
        bounds=slide.bounds,
        thumbnail=np.asarray(Image.fromarray(mask.thumbnail).reduce(shrink)),
        tissue=(mask.shares(grid) > 0.4) & is_tissue_cell,
        tissue_grid=grid,
    )


def _undecodable(slide: Slide) -> TrustError:
    return TrustError(f"The pixels of {slide.path.name} cannot be decoded; copy or export it again as 8-bit RGB.")
