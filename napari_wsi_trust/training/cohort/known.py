"""The keys by which a model knows a case again."""

from napari_wsi_trust.slide.identity import quick_fingerprint
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.plan import site_of

# Every lab has a patient 17, so an id this short names someone only together with the lab.
LONGEST_LOCAL_ID = 4


def keys_of(sample: Sample) -> list[str]:
    """Return the key of a sample's file, and of its patient if it names one."""
    lab = site_of(sample) if len(sample.patient) <= LONGEST_LOCAL_ID else ""
    patient = [f"patient {sample.patient} {lab}"] if sample.has_named_patient else []
    # Not the sample's own fingerprint, which may be its twin's.
    return [f"file {quick_fingerprint(sample.path)}", *patient]
