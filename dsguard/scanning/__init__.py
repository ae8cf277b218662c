"""Discover datasets, read them in workers, merge the facts and apply the rules. Nothing here prints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dsguard.model.options import Options
from dsguard.scanning.session import Session

if TYPE_CHECKING:
    from dsguard.model.report import Report


def scan(paths: Sequence[str], options: Options) -> Report:
    with Session(options) as session:
        session.pool.require_shared(paths)
        # Imported here, so that the first worker starts while NumPy loads.
        from dsguard.scanning.engine import run_scan

        return run_scan(paths, session)
