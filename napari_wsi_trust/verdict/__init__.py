"""From measurements to a status and its reasons. No torch."""
