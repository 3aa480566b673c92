"""Times the whole job: `pumice run aerial` from file to file, whole and in tiles.

    python bench/survey.py 5 21 --format laz --max-memory none 4GB

Each number is a survey's size in millions of points. It is made of copies of a generated street, or
of `--tile`. It needs 200 bytes of disk for each point.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "examples"))

from make_scene import HALF_WIDTH, scene  # noqa: E402

# A child's peak memory starts at its parent's, so a small process stands between.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)"""


def write_survey(path: Path, count: int) -> None:
    """A square of copies of the demo's street, each with its own noise, on rolling ground."""
    street, _ = scene()
    random = np.random.default_rng(0)
    side = math.ceil(math.sqrt(count / len(street)))
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = np.full(3, 0.01), np.array([650_000.0, 6_860_000, 0])
    with laspy.open(path, "w", header=header) as writer:
        for index, first in enumerate(range(0, count, len(street))):
            points = street[: count - first] + 2 * HALF_WIDTH * np.array([*divmod(index, side), 0])
            points += random.normal(0, 0.02, points.shape)
            points[:, 2] += 8 * np.sin(points[:, 0] / 170) * np.cos(points[:, 1] / 230)
            records = laspy.ScaleAwarePointRecord.zeros(len(points), header=header)
            records.x, records.y, records.z = (points + header.offsets).T
            writer.write_points(records)


def repeat_tile(path: Path, count: int, source: Path) -> None:
    """A square of copies, with all their fields."""
    tile = laspy.read(source)
    side = math.ceil(math.sqrt(count / len(tile.points)))
    start = np.array([tile.X, tile.Y])
    steps = np.ptp(start, axis=1)[:, None] + 1
    with laspy.open(path, "w", header=tile.header) as writer:
        for index, first in enumerate(range(0, count, len(tile.points))):
            tile.X, tile.Y = start + steps * np.array(divmod(index, side))[:, None]
            writer.write_points(tile.points[: count - first])


def time_run(words: list[str | Path], limit: str) -> None:
    words = words if limit == "none" else [*words, "--max-memory", limit]
    lines = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *words]).splitlines()
    report, (seconds, peak) = json.loads(lines[0]), map(float, lines[1].split())
    load, read, *middle, write, total = (time / 1e3 for time in report["stages_ms"].values())
    times = (f"{x:.2f}" for x in (load, read, sum(middle), write, total, seconds, peak / 1e9))
    cells = f"{report['points']:,}", limit, str(report.get("tiles", 1)), *times
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=float, nargs="+")
    parser.add_argument("--max-memory", nargs="+", default=["none", "2GB"])
    parser.add_argument("--tile", type=Path, help="a LAS or LAZ file to repeat")
    parser.add_argument("--format", choices=["las", "laz"], default="laz")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--command", default=ROOT / "build/bin/pumice")
    parser.add_argument("--folder", help="for the surveys (default: the temporary folder)")
    options = parser.parse_args()
    print("| Points | Limit | Tiles | Load, s | Read | Compute | Write | Total | CPU | Peak, GB |")
    print("|--:" * 10 + "|")
    for millions in options.millions:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            source, target = (Path(folder, f"{name}.{options.format}") for name in ("in", "out"))
            if options.tile:
                repeat_tile(source, round(millions * 1e6), options.tile)
            else:
                write_survey(source, round(millions * 1e6))
            words = [options.command, "run", "aerial", source, "-o", target, "--json"]
            words += ["--device", options.device, "--dtype", options.dtype]
            for limit in options.max_memory:
                time_run(words, limit)


if __name__ == "__main__":
    main()
