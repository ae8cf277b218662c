"""One package per container format. They are found by looking, so adding one changes nothing here."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from dsguard.formats.base import Format


@cache
def formats() -> dict[str, Format]:
    packages = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__) if found.ispkg)
    return {package.FORMAT.name: package.FORMAT for package in packages if hasattr(package, "FORMAT")}
