"""What an archive holds, judged by its first members: samples, a folder of images, or neither."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dsguard import sniff
from dsguard.formats import meanings
from dsguard.formats.sequential import BATCH_BYTES
from dsguard.formats.webdataset.members import Gap, Member, decoded
from dsguard.formats.webdataset.payloads import ArrayKind, kind_of, npy_header
from dsguard.formats.webdataset.samples import Form, Sample, samples, split_name
from dsguard.model.options import Hints

# Enough of a member to hold a .npy header.
HEAD_KEPT = 1024
FEWEST_MEMBERS = 16
SMALL_SAMPLE = 32 << 10

_CODE = (
    b"py pyc pyi ipynb c h cc cpp hpp cu java class go rs js ts sh so o a dll md rst html css toml cfg in m"
)
_CONTAINERS = b"tar tgz zip rar 7z h5 hdf5 mdb rec idx tfrecord tfrecords parquet arrow csv tsv jsonl"
_FOREIGN = frozenset((_CODE + b" " + _CONTAINERS).split())


@dataclass(frozen=True)
class Layout:
    # The fields that most samples have.
    usual: Form = frozenset()
    # The .npy fields whose shape is meant to be the same in all samples.
    regular: Form = frozenset()
    label: str | None = None
    only: tuple[str, ...] = ()
    # Whether samples are so small that their headers take most of the time.
    is_fine_grained: bool = False
    # What most members of each .npy field hold.
    kinds: dict[bytes, ArrayKind] = field(default_factory=dict)


def head_of(walk: Iterable[Member | Gap]) -> list[Member | Gap]:
    head: list[Member | Gap] = []
    for found in walk:
        head.append(found)
        far = isinstance(found, Member) and found.offset > BATCH_BYTES and len(head) > FEWEST_MEMBERS
        if far or len(head) > 2 * meanings.HEAD_RECORDS:
            break
    return head


def layout_of(file: str, head: Sequence[Member | Gap], hints: Hints) -> Layout:
    found = _samples(head)
    usual = _usual([sample.form for sample in found])
    shapes, kinds = defaultdict(list), defaultdict(list)
    for sample in found:
        for name, value in zip(sample.fields, sample.values, strict=False):
            if header := npy_header(value):
                shapes[name.lower()].append(header.shape)
                kinds[name.lower()].append(kind_of(header))
    regular = frozenset(name for name in shapes if meanings.has_usual_shape(decoded(name), shapes[name]))
    meanings.check_hints(file, {decoded(name) for sample in found for name in sample.form}, hints)
    is_fine_grained = sum(sample.size for sample in found) < SMALL_SAMPLE * len(found)
    commonest = {name: Counter(seen).most_common(1)[0][0] for name, seen in kinds.items()}
    return Layout(usual, regular, hints.labels, hints.arrays, is_fine_grained, commonest)


def has_recurring_fields(head: Sequence[Member | Gap]) -> bool:
    """Whether most members are in samples of several fields, which nothing but a WebDataset has."""
    found = _samples(head)
    forms = Counter(sample.form for sample in found)
    # cat.1.jpg, cat.2.jpg and so on also group, but into one large sample for each class.
    fewest = len({sample.key.rpartition(b"/")[0] for sample in found}) + 1
    grouped = sum(
        len(form) * count
        for form, count in forms.items()
        if len(form) > 1 and (count >= max(fewest, len(form)) or not all(map(is_image, form)))
    )
    return 2 * grouped > sum(len(form) * count for form, count in forms.items())


def is_foreign(head: Sequence[Member | Gap]) -> bool:
    """Whether it is source code, other containers, or files with nothing in common."""
    names = [found.name for found in head if isinstance(found, Member) and found.kind == "file"]
    suffixes = Counter(
        map(_suffix, (name for name in names if not name.rpartition(b"/")[2].startswith(b".")))
    )
    foreign = sum(count for suffix, count in suffixes.items() if not suffix or suffix in _FOREIGN)
    forms = Counter(sample.form for sample in _samples(head))
    if not foreign and any(len(form) > 1 or any(map(is_image, form)) for form in forms):
        return False
    form, count = max(forms.items(), key=lambda item: item[1], default=(frozenset(), 0))
    is_data = any(_suffix(b"x." + name) not in _FOREIGN for name in form)
    return bool(suffixes) and not (is_data and 2 * len(form) * count > suffixes.total())


def is_image(name: bytes) -> bool:
    return sniff.encoding_named(decoded(b"." + name)) > 0


def _suffix(name: bytes) -> bytes:
    named = split_name(name.lower())
    return named[1].removesuffix(b".gz").rpartition(b".")[2] if named else b""


def _samples(head: Sequence[Member | Gap]) -> list[Sample]:
    return [found for found in samples(head, frozenset(), id) if isinstance(found, Sample) and found.fields]


def _usual(forms: list[Form]) -> Form:
    counts = Counter(forms)
    if len(counts) > 2 and max(counts.values()) == 1 and all(b"." in name for form in forms for name in form):
        # No two alike: every base name has a dot in it.
        counts = Counter(frozenset(name.rpartition(b".")[2] for name in form) for form in forms)
    return max(
        counts,
        key=lambda form: (counts[form], any(b"." not in name for name in form), len(form)),
        default=frozenset(),
    )
