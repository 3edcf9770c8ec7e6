"""Which µm per pixel can be believed."""

from napari_wsi_trust.errors import ScaleError

# From a 100x oil lens to a slide overview. Screen and printer dpi fall outside.
PLAUSIBLE_MPP = (0.06, 40.0)
LARGEST_GLASS_MM = 200


def is_plausible(mpp: float, longest_side_px: float) -> bool:
    return PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1] and mpp * longest_side_px <= LARGEST_GLASS_MM * 1000


def require_plausible(mpp: float | None, longest_side_px: float, name: str) -> float:
    ask = "give its true µm per pixel (--mpp, or Scale in the dock)"
    if mpp is None:
        raise ScaleError(f"{name} does not state its scale; {ask}.")
    if not is_plausible(mpp, longest_side_px):
        length_mm = mpp * longest_side_px / 1000
        raise ScaleError(f"A scale of {mpp:.4g} µm/px is implausible for {name} ({length_mm:.3g} mm across); {ask}.")
    return mpp


def magnification_label(mpp: float) -> str:
    """The scale as pathologists say it, by the convention that 10x is 1 µm/px."""
    return f"{10 / mpp:.3g}x ({mpp:.3g} µm/px)"
