"""The features that the datasets library keeps in a schema's metadata."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

KEY = b"huggingface"


def features(metadata: Mapping[bytes, bytes] | None) -> dict[str, dict[str, Any]]:
    """Each innermost feature by its dotted name. Metadata that does not parse says nothing."""
    try:
        described = json.loads((metadata or {})[KEY])["info"]["features"]
        return {name: found for top, feature in described.items() for name, found in _innermost(top, feature)}
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return {}


def _innermost(name: str, feature: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(feature, list):
        yield from _innermost(name, feature[0])
    elif not isinstance(feature.get("_type"), str):
        for child, inner in feature.items():
            yield from _innermost(f"{name}.{child}", inner)
    elif "feature" in feature:
        yield from _innermost(name, feature["feature"])
    else:
        yield name, feature


def named(found: Mapping[str, Mapping[str, Any]], kind: str) -> list[str]:
    return [name for name, feature in found.items() if feature["_type"] == kind]


def classes(feature: Mapping[str, Any]) -> tuple[str, ...]:
    names = feature.get("names")
    return tuple(map(str, names)) if isinstance(names, list) else ()


def metadata(described: Mapping[str, Mapping[str, object]]) -> dict[bytes, bytes]:
    """The library takes the type of any other column from the schema."""
    return {KEY: json.dumps({"info": {"features": described}}).encode()}
