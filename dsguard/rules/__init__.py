"""What counts as a fault. A module holds a rule or a small family, and they are found by looking."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from weakref import WeakKeyDictionary

from dsguard.model.dataset import Dataset
from dsguard.model.finding import Finding
from dsguard.model.options import Options
from dsguard.rules.base import Rule
from dsguard.rules.commands import Fault
from dsguard.rules.scene import Scene

_commands: WeakKeyDictionary[Dataset, dict[tuple[object, ...], str | None]] = WeakKeyDictionary()


@cache
def rules() -> dict[str, Rule]:
    modules = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__))
    found = (value for module in modules for value in vars(module).values() if isinstance(value, Rule))
    return {rule.name: rule for rule in sorted(found, key=lambda rule: rule.name)}


def judge(datasets: list[Dataset], options: Options, in_full: Collection[str] = ()) -> list[Finding]:
    """The findings gathered while reading, as --for sees them, and those of the rules.

    Warnings and notes about very many records become one finding, except for the rules `in_full`.
    """
    families: dict[str, list[Dataset]] = defaultdict(list)
    for dataset in datasets:
        families[dataset.family].append(dataset)
    scenes = [Scene(dataset, options, families[dataset.family], in_full) for dataset in datasets]
    findings = [finding for scene in scenes for finding in _within(scene)]
    for rule in rules().values():
        findings += rule.compare(scenes) if rule.compare else ()
    return [finding for finding in findings if finding.severity != "latent"]


def _within(scene: Scene) -> Iterator[Finding]:
    for finding in scene.facts.findings:
        rule = rules().get(finding.rule)
        placed = replace(finding, dataset=scene.dataset.path)
        yield rule.review(scene, placed) if rule else placed
    for rule in rules().values():
        yield from rule.check(scene) if rule.check else ()


def remedy(finding: Finding, dataset: Dataset | None, options: Options) -> str | None:
    """The command that deals with a finding. None where the message says what to do instead."""
    rule = rules().get(finding.rule)
    if finding.fix or not (dataset and rule and rule.remedy):
        return finding.fix
    known = _commands.setdefault(dataset, {})
    kind = (finding.rule, finding.severity, finding.cause, finding.array, finding.record is not None)
    if (kind, options) not in known:
        known[kind, options] = rule.remedy(Fault(*kind, dataset, options))
    return known[kind, options]
