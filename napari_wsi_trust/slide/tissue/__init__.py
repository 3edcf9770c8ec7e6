"""Where the tissue is, and whether it is fit to be read: the mask, ink, focus and stain."""
