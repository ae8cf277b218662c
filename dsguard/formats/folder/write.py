"""Folders are written with a list file inside, which keeps their order and labels."""

from dsguard.formats.list.write import converter, copier

__all__ = ["converter", "copier"]
