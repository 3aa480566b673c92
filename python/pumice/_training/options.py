"""The command line of `pumice train`."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from pumice._training.classes import parse_classes

DEFAULT_VOXEL = 0.4
# By the device's type: the points in a step, and the groups that they come in.
BATCHES = {"cpu": (24_000, 2), "cuda": (360_000, 6)}


class UsageError(Exception):
    """The command line is malformed."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see 'pumice train --help'")


def _number(kind: type, low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value: float = kind(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            noun = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f"got '{text}'; expected {noun} from {low} to {high}")
        return value

    return parse


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(
        "pumice train",
        usage="%(prog)s FOLDER -o MODEL [--from MODEL] [--steps N] [options]",
        description="Trains a model on classified point clouds, or tunes one. The western strip of "
        "each file is held out, and the model that scores best there is kept, also after Ctrl-C.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="A folder of classified clouds, or one cloud")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="The file to write")
    add(
        "--from",
        dest="start",
        metavar="MODEL",
        help="Tune 'aerial', or a model made by this command",
    )
    add(
        "--steps",
        type=_number(int, 1, 10**9),
        metavar="N",
        help="The steps to take (default: 1000, or 300 with --from)",
    )
    add(
        "--classes",
        nargs="+",
        metavar="NAME=CODES",
        help="Such as ground=2 vegetation=5,3,4; a run writes a class's first code "
        "(default: a class for each code in the files)",
    )
    add(
        "--truth",
        default="classification",
        metavar="FIELD",
        help="The field with the classes (default: classification, class or label)",
    )
    add("--units", default="", metavar="UNITS", help="The files' units, as for 'pumice run'")
    add(
        "--hold-out",
        type=_number(float, 0, 0.9),
        default=0.1,
        metavar="SHARE",
        help="The share of each file that is scored and not learnt from (default: 0.1)",
    )
    add(
        "--scenes",
        type=_number(float, 0, 1),
        default=0,
        metavar="SHARE",
        help="The share of generated aerial scenes in what the model sees (default: 0)",
    )
    add(
        "--voxel-size",
        type=_number(float, 0.001, 100),
        metavar="METRES",
        help=f"A voxel's side, which is twice its height "
        f"(default: {DEFAULT_VOXEL}, or the tuned model's)",
    )
    add(
        "--batch",
        type=_number(int, 1000, 10**8),
        metavar="POINTS",
        help=f"The points in a step "
        f"(default: {BATCHES['cpu'][0]} on the CPU, {BATCHES['cuda'][0]} on CUDA)",
    )
    add("--device", metavar="DEVICE", help="cpu, cuda or cuda:N (default: CUDA if there is one)")
    add(
        "--workers",
        type=_number(int, 0, 1024),
        metavar="N",
        help="The processes that prepare points "
        "(default: none on the CPU, the spare cores for CUDA)",
    )
    add(
        "--seed",
        type=_number(int, 0, 2**32 - 1),
        default=0,
        metavar="N",
        help="The same seed gives the same model (default: 0)",
    )
    add("--json", action="store_true", help="Print the report as JSON")
    options = parser.parse_args(arguments)
    options.steps = options.steps or (1000 if options.start is None else 300)
    try:
        options.classes = options.classes and parse_classes(options.classes)
    except ValueError as error:
        parser.error(f"argument --classes: {error}")
    return options
