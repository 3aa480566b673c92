"""The options and the results of running a model on files."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pumice._core import survey as _core
from pumice._io import read_options

type Progress = Callable[[str, float], Any]


@dataclass(frozen=True)
class FileReport:
    """What a run on one file found."""

    points: int
    #: Left out because their position, or a field that the model reads, is not finite.
    skipped_points: int
    voxels: int
    tiles: int
    #: The points in each of the model's classes.
    class_counts: list[int]
    #: Where the output holds the classes. None for scores.
    class_field: str | None
    warnings: list[str]


@dataclass(frozen=True)
class FileOutcome:
    """What became of one file of a folder. With no report and no error, it was up to date."""

    input: Path
    output: Path
    report: FileReport | None
    error: str | None


def ignore(*_: object) -> None:
    """As a callback, this still lets Python see Ctrl-C during a long run."""


@dataclass(frozen=True)
class FileSettings:
    """The options for each file, in a form that pickles."""

    max_memory: int | str | None
    encoding: str
    columns: Sequence[str] | None
    delimiter: str | None
    decimal: str | None

    def native(
        self,
        picture: str | PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> _core.FileOptions:
        return _core.FileOptions.make(
            read_options(self.columns, self.delimiter, self.decimal),
            self.encoding,
            None if self.max_memory is None else str(self.max_memory),
            picture,
            progress or ignore,
        )


def report_of(native: _core.FileReport) -> FileReport:
    return FileReport(
        native.points,
        native.skipped_points,
        native.voxels,
        native.tiles,
        native.class_counts,
        native.class_field or None,
        native.warnings,
    )


def outcome_of(native: _core.FileOutcome) -> FileOutcome:
    report = report_of(native.report) if native.report else None
    return FileOutcome(native.input, native.output, report, native.error or None)


def warn_of(outcomes: Iterable[FileOutcome]) -> None:
    """For a public function to call: the warnings point at its caller."""
    for outcome in outcomes:
        lines = outcome.report.warnings if outcome.report else []
        for line in [f"failed: {outcome.error}"] if outcome.error else lines:
            warnings.warn(f"{outcome.input}: {line}", stacklevel=3)
