"""Which µm per pixel can be believed."""

from napari_wsi_trust.errors import ScaleError

# From a 100x oil lens to a slide overview. Screen and printer dpi fall outside.
PLAUSIBLE_MPP = (0.06, 40.0)
LARGEST_GLASS_MM = 200
MICRONS_IN = {
    **dict.fromkeys(("µm", "μm", "um", "micron", "microns", "micrometer", r"\u00B5m"), 1.0),
    **{"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25400.0},
    **{"nanometer": 1e-3, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6},
}


def is_plausible(mpp: float, longest_side_px: float) -> bool:
    """Whether a microscope could have made an image of this scale and size."""
    return PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1] and mpp * longest_side_px <= LARGEST_GLASS_MM * 1000


def require_plausible(mpp: float | None, longest_side_px: float, name: str) -> float:
    """The scale, or a ScaleError that asks for the true one."""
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
