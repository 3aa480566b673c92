"""`pumice import`, and the function behind it."""

import argparse
import importlib
import sys
import warnings
from os import PathLike
from pathlib import Path
from typing import NoReturn

import torch

from pumice.models._checkpoint import read_checkpoint
from pumice.models._pipeline import Pipeline
from pumice.torch import ExportError

# By a config's extension, the module whose `read_pipeline(config, checkpoint)` takes it.
_IMPORTERS = {".yaml": "_openpcdet", ".yml": "_openpcdet", ".py": "_pointcept"}


def load(config: str | PathLike[str] | None, checkpoint: str | PathLike[str]) -> Pipeline:
    """Builds the network of an OpenPCDet or Pointcept config, in eval mode on the CPU, with a
    checkpoint's weights. `config` is None for a checkpoint of Sonata's, which holds its own.

    A checkpoint runs no code, but a Pointcept config is Python, and runs. Whatever is not supported
    or does not fit raises a ValueError that names it.
    """
    path = None if config is None else Path(config)
    name = "_pointcept" if path is None else _IMPORTERS.get(path.suffix.lower())
    if name is None:
        raise ValueError(
            f"got the config '{path}'; expected OpenPCDet's .yaml or Pointcept's .py, and then the "
            "checkpoint"
        )
    importer = importlib.import_module(f"pumice.models.{name}")
    pipeline: Pipeline = importer.read_pipeline(path, read_checkpoint(Path(checkpoint)))
    pipeline.network.eval()
    return pipeline


def _report(kind: str, message: object) -> None:
    line = "".join(c if c.isprintable() else " " for c in str(message))
    print(f"pumice: {kind}: {line}", file=sys.stderr)


def _fail(message: str, status: int) -> int:
    _report("error", message)
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(_fail(f"{message}; see 'pumice import --help'", 2))


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(
        "pumice import",
        description="Makes a model file from a config and a checkpoint of OpenPCDet or Pointcept, "
        "or from a checkpoint of Sonata's alone. A checkpoint runs no code. A Pointcept config is "
        "Python, and runs, so import only one that you trust.",
    )
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="The config, and then the checkpoint")
    add("-o", "--output", required=True, type=Path, metavar="MODEL", help="The file to write")
    add(
        "--dtype",
        choices=["float32", "float16", "bfloat16"],
        default="float32",
        help="The type in which weights are stored (default: float32)",
    )
    parser.usage = "%(prog)s [CONFIG] CHECKPOINT -o MODEL [--dtype DTYPE]"
    options = parser.parse_intermixed_args(arguments)
    if len(options.files) > 2:
        parser.error(f"got {len(options.files)} files; expected a config and a checkpoint")
    if options.files[-1].suffix.lower() in _IMPORTERS:
        parser.error(f"'{options.files[-1]}' is a config; expected a checkpoint after it")
    return options


def _check_paths(inputs: list[Path], output: Path) -> None:
    """Finds the quick faults before the slow work."""
    for path in inputs:
        path.open("rb").close()
        if output.exists() and output.samefile(path):
            raise ValueError(f"the output would overwrite '{path}'; choose another name")
    if output.is_dir() or not output.parent.is_dir():
        raise ValueError(f"cannot write '{output}'; expected a file name in a folder that exists")


def main(arguments: list[str]) -> int:
    """Takes the words after `import`, and returns the exit status."""
    try:
        options = _parse(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    *config, checkpoint = options.files
    try:
        _check_paths(options.files, options.output)
        with warnings.catch_warnings(record=True) as caught:
            pipeline = load(config[0] if config else None, checkpoint)
            pipeline.export(options.output, dtype=getattr(torch, options.dtype))
    except OSError as error:
        return _fail(f"'{error.filename}': {error.strerror}" if error.filename else str(error), 1)
    except (ValueError, ExportError) as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("out of memory", 1)
    for warning in caught:
        _report("warning", warning.message)
    count = sum(parameter.numel() for parameter in pipeline.network.parameters())
    result = "features" if pipeline.classes is None else f"{len(pipeline.classes)} classes"
    name = type(getattr(pipeline.network, "backbone", pipeline.network)).__name__
    print(f"Wrote {options.output}: {name}, {count:,} parameters, {result}")
    return 0
