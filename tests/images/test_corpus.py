"""Every verdict on the corpus's images, against what their origins state and what Pillow was seen to do."""

from pathlib import Path

import pytest

from dsguard.images.kernel.records import SOUND
from dsguard.images.kernel.screen import screen
from dsguard.model.columns import Blobs
from tests.images.helpers import checked

# Invalid, but only in header fields that do not change a pixel, so that at least one reader decodes them.
HARMLESS = {"badbitssize", "baddens1", "baddens2", "badfilesize", "badheadersize", "badplanes", "rletopdown"}
# The origin states no verdict but describes the damage, and libjpeg warns of it.
DAMAGED = {"extraneous-data", "partial_progressive", "progressive-missing-dc"}
# Pillow decodes these. The first has no AC scans, and OpenCV lacks old-style JPEG in TIFF.
WARNED = {"progressive-missing-ac", "ojpeg_zackthecat_subsamp22_single_strip"}


def table(path):
    return dict(line.split("\t")[:2] for line in path.read_text().splitlines())


@pytest.fixture(scope="module")
def judged(corpus):
    expected, observed = table(corpus / "expected.tsv"), table(corpus / "observed.tsv")
    names = [name for name in expected if name.startswith(("jpeg/", "pngsuite/", "other-images/"))]
    images = [(corpus / name).read_bytes() for name in names]
    result = checked(images)
    assert checked(images, bulk=True).findings == result.findings
    findings = {each.record: each for each in result.findings}
    sizes = [f"{width}x{height}" for width, height in zip(result.width, result.height, strict=True)]
    return [
        (Path(name), expected[name], observed[name], findings.get(row), sizes[row])
        for row, name in enumerate(names)
    ]


def is_defensible(path, expected, observed, finding):
    outcome = finding and (finding.severity, finding.cause)
    is_error = bool(finding) and finding.severity == "error"
    if expected == "invalid" or path.stem in DAMAGED:
        return is_error == (path.stem not in HARMLESS)
    if "heif" in path.parts:
        return finding.rule == "unchecked"
    if observed.startswith("FAILS"):
        # That BMP has 300 colours in an 8-bit palette.
        error = ("error", "bad-data" if path.stem == "pal8oversizepal" else "unsupported")
        return outcome in (error, ("warning", "pillow-refuses"))
    return not is_error and bool(finding) == (path.stem in WARNED)


def test_every_verdict_is_defensible(judged):
    assert [(row[0], row[3]) for row in judged if not is_defensible(*row[:4])] == []


def test_sizes_are_those_that_pillow_saw(judged):
    decoded = [row for row in judged if row[2].startswith("decodes") and not row[3]]
    assert len(decoded) > 500
    assert [path for path, _, observed, _, size in decoded if size not in observed] == []


def test_real_photos_are_clean_and_take_the_fast_path(corpus):
    photos = [path.read_bytes() for path in (corpus / "photos").iterdir()]
    assert checked(photos).findings == checked(photos, bulk=True).findings == []
    assert (screen(Blobs.of(photos), headers_only=False)["outcome"] == SOUND).mean() >= 0.95
