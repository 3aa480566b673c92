"""Calls of the command that together use every flag, and what is kept of each call's result."""

import json
import shutil

from recordings import seeded

from command import SMALL_MODEL, call

READING = "--columns x,y,z,intensity --delimiter ; --decimal ,"
COMPUTE = "--device cpu --dtype float32 --threads 1"
COMMANDS = [
    "--help",
    "--version",
    "--cmake-dir",
    "devices --json",
    "devices -h",
    "info net.safetensors --json",
    "info scan.bin --json",
    f"info table.txt {READING} --threads 1 --json",
    "convert scan.bin out.ply --json",
    "convert scan.bin -o out.pcd --encoding compressed --json",
    f"convert table.txt --output out.ply {READING} --encoding ascii --threads 1 --json",
    "init minkunet --output /dev/null --seed 3 --json",
    "run net.safetensors scan.bin -o out.npy --device cpu --json",
    "run aerial scan.bin -o out.las --device cpu --max-memory 2GB --json",
    f"run net.safetensors table.txt --output out.ply {READING} {COMPUTE} --encoding big_endian "
    "--png out.png --json",
    "run net.safetensors folder -o out --device cpu --format ply --margins --resume --json",
    "bench net.safetensors scan.bin --device cpu --json",
    f"bench table.txt net.safetensors {READING} {COMPUTE} --runs 1 --warmup 0 --json",
    # Failures.
    "run net.safetensors damaged -o out --device cpu --json",
    "run net.safetensors absent.ply -o out.ply --device cpu",
    "run net.safetensors scan.bin -o out.ply --device tpu",
    "run net.safetensors scan.bin -o out.ply --resume",
    "init unknown -o out.safetensors",
    "convert scan.bin out.unknown",
    # Wrong usage.
    "",
    "unknown",
    "run net.safetensors scan.bin",
    "info scan.bin --unknown",
    "bench --runs 0",
]
# The values of these keys depend on the machine, or are sentences for people.
VARYING = ("_ms", "_bytes", "threads", "description", "devices", "default", "warnings")


def write_inputs(folder):
    points = seeded("scan").uniform([-3, -2, 0, 0], [3, 2, 0.5, 1], (200, 4)).astype("f4")
    for name in ("folder", "damaged"):
        (folder / name).mkdir()
    for name in ("scan.bin", "folder/a.bin", "damaged/a.bin"):
        points.tofile(folder / name)
    (folder / "damaged/b.ply").write_text("ply\n")
    rows = (";".join(f"{value:.3f}" for value in row).replace(".", ",") for row in points)
    (folder / "table.txt").write_text("\n".join(rows))
    shutil.copy(SMALL_MODEL, folder / "net.safetensors")


def types_of(value):
    if isinstance(value, dict):
        return {key: types_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return [types_of(item) for item in value[:1] if isinstance(item, dict)]
    return {bool: "a boolean", str: "a string"}.get(type(value), "a number")


def outcome_of(command, folder):
    """The exit status, and the JSON report with types in place of the values that vary."""
    write_inputs(folder)
    result = call(*command.split(), cwd=folder)
    report = json.loads(result.stdout) if "--json" in command else {}
    if "problems" in report:
        report["problems"] = type(report["problems"]).__name__
    report = {key: types_of(x) if key.endswith(VARYING) else x for key, x in report.items()}
    return {"status": result.returncode, "report": report}
