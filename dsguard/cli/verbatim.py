"""Commands that hand on their values as typed, since the library reads and checks them.

Newer releases of typer would load pydantic to turn each string into a string, which takes a sixth of a
small scan's time. Releases without the `get_runtime_param` hook behave the same, at their own speed.
"""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class _Unchanged:
    def coerce(self, value: object, **_: object) -> object:
        return value


def _verbatim(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        parameter.get_runtime_param = _Unchanged
    return parameters


class VerbatimCommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _verbatim(super().get_params(ctx))


class VerbatimGroup(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _verbatim(super().get_params(ctx))
