"""Warnings, and the `armrt` logger."""

from __future__ import annotations

import sys
import warnings


def debug(message: str, *arguments: object) -> None:
    """A program that has not imported `logging` has no handler, and is spared the import."""
    if "logging" in sys.modules:
        import logging  # noqa: PLC0415

        logging.getLogger("armrt").debug(message, *arguments, stacklevel=2)


def warn(message: str) -> None:
    """Warns at the line of the user's program that called armrt. A decorator may have a frame between."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("armrt", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
