"""Build each input, run dsguard and its peers in turn as whole processes, and print a Markdown table."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.measure import Bench
from benchmarks.rows import GROUPS

parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)")
parser.add_argument("--photos", type=Path, help="real photos to crop (default: $DSGUARD_CORPUS/photos)")
parser.add_argument("--scale", type=float, default=1, help="shrink or grow every input")
parser.add_argument("--runs", type=int, default=3, help="the median of this many is printed")
parser.add_argument("--cold", action="store_true", help="drop the inputs from the page cache before each run")
parser.add_argument("--work", type=Path, help="a folder on the disk to measure, with 40 GB free")
arguments = parser.parse_args()
photos = arguments.photos or Path(os.environ.get("DSGUARD_CORPUS", "")) / "photos"
if unknown := set(arguments.groups) - set(GROUPS):
    parser.error(f"no such group: {', '.join(unknown)}")
if not photos.is_dir():
    parser.error("give a folder of JPEG photos with --photos")
if missing := [tool for tool in ("jpeginfo", "pngcheck") if not shutil.which(tool)]:
    parser.error(f"install {' and '.join(missing)} first")

print("| Work | dsguard | Beside | Its time | Ratio | Target | Memory | Parent |\n" + "| --- " * 8 + "|")
for name in arguments.groups or GROUPS:
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
        GROUPS[name](Bench(Path(folder), photos.resolve(), arguments.scale, arguments.runs, arguments.cold))
