"""A cluster embeds ahead of training: its workers fill the feature cache, where training then finds its tiles."""

import functools
import itertools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.batch.jobs import Job, SetupError, setting_up
from napari_wsi_trust.batch.run import run_jobs
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.cache import cache_path, encoder_key
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.folder import Model, load_model, save_model
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.training.cohort.sample import Kind, Sample
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.progress import counted
from napari_wsi_trust.training.slides.examples import slide_tiles
from napari_wsi_trust.training.tiles.mosaic_examples import MosaicMaker
from napari_wsi_trust.training.tiles.mosaic_plan import Order

Work = Callable[[Analyzer], None]


def prefetch_slides(
    samples: Sequence[Sample], model: Model | ModelConfig, options: TrainingOptions, random_tiles: Mapping[str, int]
) -> None:
    """Embed what `slide_tiles` needs, with `model` as its chooser. With only a config there is no chooser yet.

    Raises one error that lists every slide that failed.
    """
    config, chooser = (model.config, model) if isinstance(model, Model) else (model, None)
    embed = functools.partial(_embed_examples, options.seed, random_tiles, bool(chooser))
    _on_workers(_for_each_slide(embed, samples), config, chooser, options)


def prefetch_predictions(samples: Sequence[Sample], model: Model, options: TrainingOptions, rounds: int) -> None:
    """Embed what the first rounds of each slide's analysis need."""
    _on_workers(_for_each_slide(functools.partial(_predict, rounds), samples), model.config, model, options)


def _for_each_slide(work: Callable[[Sample, Analyzer], None], samples: Sequence[Sample]) -> list[tuple[Path, Work]]:
    return [(sample.path, functools.partial(work, sample)) for sample in samples if sample.kind is Kind.SLIDE]


def prefetch_mosaics(orders: Sequence[Order], config: ModelConfig, options: TrainingOptions) -> None:
    _on_workers([(order.samples[0].path, functools.partial(_pave, order)) for order in orders], config, None, options)


def _on_workers(
    work: Sequence[tuple[Path, Work]], config: ModelConfig, model: Model | None, options: TrainingOptions
) -> None:
    if options.scheduler is None or not work:
        return
    model = model or Model(config, Network(config))
    cache = _cache_of(Analyzer(model, options.device))
    cache.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.parent) as scratch:
        folder = Path(scratch, "model")
        save_model(folder, model, "")
        jobs = [Job(path, functools.partial(_do, each, folder, cache, options.device)) for path, each in work]
        with closing(run_jobs(jobs, options.scheduler, cache.parent)) as outcomes:
            shown = counted(outcomes, "Embedding on the cluster", "job", len(jobs))
            problems = sorted(str(outcome) for _, outcome in shown if outcome)
    if problems:
        raise TrustError("\n".join(problems))


def _cache_of(analyzer: Analyzer) -> Path:
    """Two processes find each other's features only if this is the same for both."""
    return cache_path("cluster", encoder_key(analyzer.encoders[0]))


@functools.lru_cache(maxsize=1)
def _analyzer(folder: Path, cache: Path, device: str) -> Analyzer:
    analyzer = Analyzer(load_model(folder), device)
    own = _cache_of(analyzer)
    if own.parent != cache.parent:
        raise SetupError(f"Its cache is not {cache.parents[1]}; start it with the same HOME and XDG_CACHE_HOME.")
    if own != cache:
        raise SetupError("Its encoder runs in another precision than here; train on a machine like the workers.")
    return analyzer


def _do(work: Work, folder: Path, cache: Path, device: str) -> None:
    with setting_up():
        analyzer = _analyzer(folder, cache, device)
    work(analyzer)


def _pave(order: Order, analyzer: Analyzer) -> None:
    config = analyzer.model.config
    order.made_by(MosaicMaker.of(config, analyzer.encoders[0]), config)


def _embed_examples(seed: int, counts: Mapping[str, int], chooses: bool, sample: Sample, analyzer: Analyzer) -> None:
    model = analyzer.model
    slide_tiles(sample, model.config, analyzer.encoders, seed, counts[sample.task], model if chooses else None)


def _predict(rounds: int, sample: Sample, analyzer: Analyzer) -> None:
    # Training itself meets the same error, and reports the case.
    with suppress(TrustError), analyzer.open(sample.path, sample.task, sample.mpp) as analysis:
        list(itertools.islice((step for step in analysis.steps() if isinstance(step, Prediction)), rounds))
