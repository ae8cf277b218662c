"""Group members into samples, as the webdataset library does."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from dsguard import text
from dsguard.formats.sequential import MAX_RECORD_BYTES, too_large
from dsguard.formats.webdataset.members import Gap, Member, shown
from dsguard.model.finding import Finding, corrupt, unchecked

MAX_FIELDS = 4096

type Form = frozenset[bytes]

_METADATA = re.compile(rb"__[^/]*__(?:$|/)")


@dataclass(slots=True)
class Sample:
    key: bytes
    offset: int
    # As the archive spells them.
    fields: list[bytes] = field(default_factory=list)
    values: list[bytes | memoryview] = field(default_factory=list)
    size: int = 0
    findings: list[Finding] = field(default_factory=list)
    lost: bool = False
    # Whether it was judged together with the sample before it, so that no span may start here.
    is_tied: bool = False

    @property
    def form(self) -> Form:
        return frozenset(map(bytes.lower, self.fields))

    def add(self, name: bytes, member: Member) -> None:
        self.size += member.size
        if member.fault:
            self.lose(member.fault)
        elif self.size > MAX_RECORD_BYTES:
            self.lose(too_large(self.size))
        if len(self.fields) < MAX_FIELDS:
            self.fields.append(name)
            self.values.append(b"" if self.lost else member.data)
        else:
            self.lose(unchecked(f"has over {MAX_FIELDS:,} members, since a key ends at a name's first dot"))

    def lose(self, why: Finding) -> None:
        if not self.lost or (why.severity == "error" and why not in self.findings):
            self.findings.append(why)
        self.lost = True


def split_name(name: bytes) -> tuple[bytes, bytes] | None:
    """A member's key and field, or None if it is no part of a sample."""
    base = name.rfind(b"/") + 1
    dot = name.find(b".", base)
    if dot <= base or (name.startswith(b"__") and _METADATA.match(name)):
        return None
    return name[:dot], name[dot + 1 :]


def samples(
    walk: Iterable[Member | Gap], usual: Form, on_stray: Callable[[Member], object]
) -> Iterator[Sample | Finding]:
    """The samples, and findings about damage that cost none of them."""
    before: Sample | None = None
    gaps: list[Gap] = []
    for found in _runs(walk, on_stray):
        if isinstance(found, Gap):
            gaps.append(found)
            continue
        if gaps:
            if before is not None and before.key == found.key and not before.form & found.form:
                before.lose(gaps[0].finding)
                before.fields += found.fields
                gaps = []
                continue
            yield from _judge_gaps(before, gaps, found, usual)
            found.is_tied, gaps = True, []
        elif before is not None:
            yield judged(before, usual)
        before = found
    yield from _judge_gaps(before, gaps, None, usual)


def _runs(walk: Iterable[Member | Gap], on_stray: Callable[[Member], object]) -> Iterator[Sample | Gap]:
    sample: Sample | None = None
    for found in walk:
        if isinstance(found, Member) and found.kind == "file" and (named := split_name(found.name)):
            if sample is None or sample.key != named[0]:
                if sample is not None:
                    yield sample
                sample = Sample(named[0], found.offset)
            sample.add(named[1], found)
            continue
        if isinstance(found, Member):
            on_stray(found)
            if found.fault is None:
                continue
            found = Gap(found.fault)
        if sample is not None:
            yield sample
        sample = None
        yield found
    if sample is not None:
        yield sample


def _judge_gaps(
    before: Sample | None, gaps: list[Gap], after: Sample | None, usual: Form
) -> Iterator[Sample | Finding]:
    """Yield the sample before some damage, and whatever stands for the damage itself."""
    findings = [gap.finding for gap in gaps]
    if gaps:
        harmed = [side for side in (before, after) if side and (len(side.fields) < len(usual))]
        if before is not None and gaps[0].harms_previous:
            harmed.append(before)
        for side in harmed:
            side.lose(findings[0])
        if harmed:
            del findings[0]
    if before is not None:
        yield judged(before, usual)
    for gap in gaps[len(gaps) - len(findings) :]:
        if gap.swallows:
            yield Sample(b"", gap.finding.offset or 0, findings=[gap.finding], lost=True, is_tied=True)
        elif before is not None and after is None and not before.lost:
            message = f"{gap.finding.message}; the last whole sample is {shown(before.key)}"
            yield replace(gap.finding, message=message)
        else:
            yield gap.finding


def judged(sample: Sample, usual: Form) -> Sample:
    if len(sample.fields) == len(usual) and usual == set(sample.fields):
        return sample
    form = sample.form
    if len(form) < len(sample.fields) and not sample.lost:
        lowered = [name.lower() for name in sample.fields]
        twice = next(name for name in lowered if lowered.count(name) > 1)
        message = (
            f"has the field {shown(twice)} twice, so webdataset stops with `duplicate file name in tar file`"
        )
        sample.findings.append(replace(corrupt(message, sample.offset), cause="repeated-field"))
    elif not form <= usual:
        _explain_dots(sample, form, usual)
    return sample


def _explain_dots(sample: Sample, form: Form, usual: Form) -> None:
    """Report a dot in a base name. Where the meant key is plain, the sample gets it and its usual fields."""
    odd = form - usual
    meant = {name: max((u for u in usual if name.endswith(b"." + u)), key=len, default=b"") for name in odd}
    if set(meant.values()) != usual or (len(usual) == 1 and odd != form):
        return
    message = (
        f"has a dot in its base name, so loaders see the key {shown(sample.key)} with the fields "
        f"{text.some(sorted(map(shown, form)))} in place of {text.some(sorted(map(shown, usual)))}"
    )
    rests = {name.removesuffix(field) for name, field in meant.items()}
    if len(rests) == 1 and odd == form:
        length = len(rests.pop())
        sample.key += b"." + sample.fields[0][: length - 1]
        sample.fields = [name[length:] for name in sample.fields]
        message += "; sharding renames it"
    sample.findings.append(Finding("shape-mismatch", "warning", message, cause="dotted-name"))
