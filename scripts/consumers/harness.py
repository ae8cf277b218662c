"""What the checks against real frameworks share. Each takes the folder that holds its environment."""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))


def environments(usage):
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(usage)
    return Path(sys.argv[1]).resolve()


def pip_environment(folder, *requirements, base=sys.executable):
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([base, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
    return python


def probe(python, script, request, env=None):
    """Run a script of probes/ in the framework's own Python, with JSON in and out."""
    command = [python, HERE / "probes" / script]
    return subprocess.run(command, input=json.dumps(request), env=env, capture_output=True, text=True)


def answer(finished):
    if finished.returncode:
        sys.exit(finished.stderr)
    return json.loads(finished.stdout)


def keep(path, results):
    """The default tests compare dsguard's predictions with these."""
    path.write_text("".join(json.dumps(result) + "\n" for result in results))


def conclude(checks, test):
    """Print the checks of shards, then hold the predictions against what was just observed."""
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name)
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/frameworks/test_observed.py", "-k", test],
        cwd=HERE.parents[1],
    )
    sys.exit(tests.returncode or not all(checks.values()))


def labelled_images(folder, count=45):
    """Class folders of PNGs. Returns each image's (label, sum of pixels), sorted."""
    from tests.builders import image, pixels, put

    for index in range(count):
        put(folder / f"class{index % 3}" / f"{index}.png", image(index, "PNG", 8, 8))
    return sorted([index % 3, int(pixels(index, 8, 8).sum())] for index in range(count))
