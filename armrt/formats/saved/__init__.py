"""The .armrt format, which docs/format.md specifies.

`container` holds the bytes, `vocabulary` and `calls` fix the names that a file may use, and `writing`
and `reading` turn a network into a description in those names and back.
"""

from armrt.formats.saved.reading import read

__all__ = ["read"]
