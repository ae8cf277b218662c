"""What each training framework accepts and how it divides records. One module each, found by looking."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from dsguard.frameworks.base import Framework


@cache
def frameworks() -> dict[str, Framework]:
    modules = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__))
    return {module.FRAMEWORK.name: module.FRAMEWORK for module in modules if hasattr(module, "FRAMEWORK")}
