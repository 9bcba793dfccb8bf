"""Whole processes under `pyhook run --auto`, against plain Python: wall time, with no disk cache.

The two take turns, and the median of the ratios counts. Outputs have to be the same.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from timing import Report

LOOP_SCRIPT = Path(__file__).parent.parent / "examples" / "orbit.py"
LOOP_SECONDS = 5

IMPORTS = "import networkx, sklearn.ensemble, sklearn.linear_model, sympy"
TEMPLATES = """
import hashlib
import jinja2

PAGE = '''<h1>{{ title | title }}</h1>
{% macro cell(value) %}<td>{{ value | default("none") | string | truncate(%d) }}</td>{% endmacro %}
{% for row in rows %}<tr class="{{ loop.cycle('odd', 'even') }}">
{% for key, value in row | dictsort %}{{ cell(value) }}{% endfor %}</tr>{% endfor %}'''

environment, digest = jinja2.Environment(autoescape=True), hashlib.sha256()
rows = [{"name": f"<item {n}>", "price": n * 0.25, "tags": ["a", "b"]} for n in range(40)]
for width in range(10, 310):
    template = environment.from_string(PAGE.replace("%d", str(width)))
    for page in range(10):
        digest.update(template.render(title=f"page {page}", rows=rows).encode())
print(digest.hexdigest())
"""
TEST_SUITE = (
    *("-m", "pytest", "-qq", "-p", "no:cacheprovider", "--disable-warnings", "--pyargs"),
    *("networkx.classes", "networkx.readwrite"),
)
AUTO = ("-m", "pyhook", "run", "--auto")


def timed(*arguments: str) -> tuple[float, str]:
    environment = {**os.environ, "PYHOOK_CACHE_DIR": "off", "PYTHONHASHSEED": "0"}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
    )
    return time.perf_counter() - start, done.stdout


def compare(
    report: Report,
    case: str,
    program: Sequence[str],
    *,
    at_most: float,
    rounds: int,
    baseline: Sequence[str] | None = None,
) -> None:
    plains, ratios = [], []
    for _ in range(rounds):
        (plain, expected), (ours, found) = timed(*baseline or program), timed(*AUTO, *program)
        if found != expected:
            sys.exit(f"{case}: the output is not plain Python's")
        plains.append(plain)
        ratios.append(ours / plain)
    detail = f"plain {statistics.median(plains):.3f} s; {min(ratios):.2f} to {max(ratios):.2f}"
    report.row(case, statistics.median(ratios), at_most=at_most, detail=detail)


def script(name: str, source: str) -> list[str]:
    Path(name).write_text(source)
    return [name]


def measure(report: Report) -> None:
    sample = 2_000_000
    steps = int(sample * LOOP_SECONDS / timed(str(LOOP_SCRIPT), str(sample))[0])
    loop = str(LOOP_SCRIPT), str(steps)
    compare(report, "one numeric loop at the top level", loop, at_most=0.3, rounds=3)
    for case, program in (
        ("importing large packages", script("imports.py", IMPORTS)),
        ("a part of networkx's test suite", TEST_SUITE),
        ("templating with Jinja", script("templates.py", TEMPLATES)),
    ):
        timed(*program)  # This writes the bytecode files.
        compare(report, f"no hot spot: {case}", program, at_most=1.05, rounds=7)
    compare(
        report,
        "a script that ends at once, over `import logging`",
        script("empty.py", ""),
        at_most=2,
        rounds=21,
        baseline=("-c", "import logging"),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        whole_processes = Report("Whole processes under `pyhook run --auto`: time over plain")
        measure(whole_processes)
    whole_processes.finish()
