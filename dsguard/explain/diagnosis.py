"""From the messages in a log to their causes, and the scan that would confirm them."""

import re

from dsguard import text
from dsguard.explain.clues import Clues, paths_in
from dsguard.explain.logs import Reading, Sighting
from dsguard.explain.manual import wrapped

_MOST_PATHS = 4
_PLACEHOLDERS = {"--memory": "SIZE", "--device-memory": "SIZE"}
_USERINFO_OR_QUERY = re.compile(r"(?<=://)[^/\s]*@|(?<=\S)\?\S+=\S+")


def diagnosis(reading: Reading) -> str:
    """A generic message on the line of a specific one adds nothing."""
    specific = {sighting.number for sighting in reading.sightings if not sighting.symptom.elsewhere}
    shown = [s for s in reading.sightings if s.number not in specific or not s.symptom.elsewhere]
    return "\n\n".join(_explained(sighting, reading.clues) for sighting in shown)


def _explained(sighting: Sighting, clues: Clues) -> str:
    symptom = sighting.symptom
    names = [sighting.rule.name, *symptom.also]
    lines = [f"line {sighting.number:,}: {text.printable(_USERINFO_OR_QUERY.sub('', sighting.line))}"]
    lines += ["  Likely causes, in order:"]
    lines += [wrapped(cause, f"    {rank}. ") for rank, cause in enumerate(symptom.causes, 1)]
    lines += ["  To confirm or rule out the data:", f"    {_command(sighting, clues)}"]
    if symptom.elsewhere:
        lines += [
            wrapped(f"If it finds no {' or '.join(names)}, those causes are ruled out. {symptom.elsewhere}")
        ]
    else:
        lines += [f"  Look for {' or '.join(names)}."]
    return "\n".join([*lines, f"  More: dsguard explain {sighting.rule.name}"])


def _command(sighting: Sighting, clues: Clues) -> str:
    symptom = sighting.symptom
    paths = paths_in(sighting.line) or list(clues.paths) or ["PATH"]
    settings = dict(clues.settings)
    if symptom.framework == "mxnet" and "--loader-workers" in settings:
        # There, the training processes are called workers.
        settings.setdefault("--world-size", settings.pop("--loader-workers"))
    options = {option: _PLACEHOLDERS.get(option, "N") for option in symptom.needs}
    options |= {
        option: value for option, value in settings.items() if option in options or option != "--expect-count"
    }
    framework = ("--for", symptom.framework) if symptom.framework else ()
    words = (word for pair in options.items() for word in pair)
    return text.command(["dsguard", "scan", *map(text.as_argument, paths[:_MOST_PATHS]), *framework, *words])
