import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from PIL import Image

import dsguard
from dsguard.report.html import as_html
from dsguard.report.terminal import as_text
from dsguard.text import printable
from tests.builders import cut, image, image_folder, put

TRICK = '<img src=x onerror="document.title=1">{{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.sources, self.words = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words += data


@pytest.fixture
def report(tmp_path):
    train = image_folder(tmp_path / "data/train", classes=("cat", TRICK))
    image_folder(tmp_path / "data/val", 2, classes=("cat", TRICK))
    put(train / "cat" / f"{TRICK}.jpg", cut(image(50, height=128, width=128)))
    return dsguard.scan(tmp_path / "data", batch_size=2)


@pytest.fixture
def flood(report):
    first = report.findings[0]
    rules = ("image-damaged", "image-undecodable", "non-finite", "label-range", "file-missing")
    many = [
        replace(first, rule=rules[index % 5], file=f"{index}.jpg" * 20, twin=None) for index in range(100_000)
    ]
    return replace(report, findings=many)


def test_a_flood_fits_a_screen_and_a_small_page(flood):
    assert len(as_text(flood).splitlines()) <= 45
    assert len(as_html(flood).encode()) < 5_000_000


def test_colour_only_when_asked(report):
    assert ("\x1b[" in as_text(report), "\x1b[" in as_text(report, colour=True)) == (False, True)


def test_the_page_is_whole_in_itself_and_names_stay_text(report):
    page = Page(as_html(report))
    assert all(source.startswith(("data:image/jpeg", "#")) for source in page.sources)
    # The cut-off image, and both sides of two leaks.
    assert sum(source.startswith("data:") for source in page.sources) == 5
    assert "script" not in page.tags
    for words in f"{TRICK}.jpg", "Class counts", "Image sizes", "Label mix", "Steps by rank", "dsguard fix":
        assert words in page.words


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_it_and_runs_nothing(report, cli, tmp_path):
    assert cli("scan", "data", "--html", "report.html").returncode == 1
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    files = [
        f"--user-data-dir={tmp_path}/profile",
        f"--screenshot={tmp_path}/page.png",
        tmp_path / "report.html",
    ]
    shown = subprocess.run(["chromium", *flags.split(), *files], capture_output=True, text=True, timeout=120)
    assert "<title>FAILED: dsguard report</title>" in shown.stdout
    assert Page(shown.stdout).sources == Page((tmp_path / "report.html").read_text()).sources
    assert len(Image.open(tmp_path / "page.png").getcolors(1 << 24)) > 500


def test_the_page_never_takes_the_place_of_data(cli, tmp_path):
    precious = put(tmp_path / "train.h5", b"data")
    assert cli("scan", "--html", "train.h5", image_folder(tmp_path / "val", 2)).returncode == 2
    assert precious.read_bytes() == b"data"


def test_a_lone_surrogate_is_shown_as_escapes():
    assert printable("\ud800\udcff") == r"\xed\xa0\x80\xff"
