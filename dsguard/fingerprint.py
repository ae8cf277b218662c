"""Which code this is. The version does not say, since every install from git between releases shares one."""

from functools import cache
from pathlib import Path

from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from dsguard.version import __version__


@cache
def fingerprint() -> str:
    # By content: file times differ between machines, and reproducible builds never change them.
    files = sorted(Path(__file__).parent.rglob("[!.]*.py"))
    return f"{__version__}+{xxh3_64_hexdigest(b''.join(xxh3_128_digest(f.read_bytes()) for f in files))}"
