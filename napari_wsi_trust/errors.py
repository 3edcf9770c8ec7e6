"""Errors that users can mend. Each message says what is wrong and what to do."""


class TrustError(Exception):
    """Shown to the user as it is, without a traceback."""


class ScaleError(TrustError):
    """The slide's µm per pixel is missing or implausible, so the user must give it."""


def explain(error: Exception) -> str:
    """Put any failure into one line for the user."""
    if isinstance(error, TrustError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"Cannot use {error.filename or 'a file'} ({error.strerror}); check its path, access and disk space."
    detail = " ".join(str(error).split())
    return f"Unexpected {type(error).__name__} ({detail}); please report this as a bug."
