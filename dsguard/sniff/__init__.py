"""What some bytes really are, judged by how they begin."""

from dsguard.sniff.encodings import (
    ENCODINGS,
    IMAGE_SUFFIXES,
    JPEG,
    PNG,
    encoding_named,
    encoding_of,
    encodings_of,
    suffix_of,
)
from dsguard.sniff.impostors import describe, is_lfs_pointer, is_placeholder

__all__ = [
    "ENCODINGS",
    "IMAGE_SUFFIXES",
    "JPEG",
    "PNG",
    "describe",
    "encoding_named",
    "encoding_of",
    "encodings_of",
    "is_lfs_pointer",
    "is_placeholder",
    "suffix_of",
]
