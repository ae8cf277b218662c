"""The finding of `verify --against`, which no scan makes."""

from dsguard.rules.base import Rule

SOURCE_MISMATCH = Rule(
    "source-mismatch",
    summary="Shards that are not their source's records",
    finds="With `dsguard verify DIR --against SRC`: a record whose values, label or key differ from the "
    "source's, a record that is missing or repeated, and attributes or other arrays that differ.",
    hurts="Deleting that source would lose data.",
    fix="Check that SRC is the source, complete and unchanged since it was sharded. If it has changed, "
    "shard it again.",
    severity="Error.",
)
