"""A folder has no file to survey: `parts` describes it from its listing."""

from dsguard.formats.loose import interpret, read

__all__ = ["interpret", "read"]
