"""The options and the results of running a model on files."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from pumice._core import survey as _core
from pumice._io import read_options

Progress: TypeAlias = Callable[[str, float], Any]
Units: TypeAlias = str | float | None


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
    #: Left out because they are withheld, or else have an ASPRS class of noise: 7 or 18.
    withheld_points: int = 0
    noise_points: int = 0
    #: What x and y, and z, were multiplied by to give the model metres.
    horizontal_unit_metres: float = 1.0
    vertical_unit_metres: float = 1.0
    #: Left out because they are outside the model's range, or else in a voxel beyond its cap.
    outside_points: int = 0
    capped_points: int = 0
    #: The boxes of each of a detector's classes.
    box_counts: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class FileOutcome:
    """What became of one file of a folder. With no report and no error, it was up to date."""

    input: Path
    output: Path
    report: FileReport | None
    error: str | None


def units_text(units: Units) -> str:
    return "" if units is None else str(units)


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
    units: Units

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
            units_text(self.units),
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
        native.withheld_points,
        native.noise_points,
        native.horizontal_unit_metres,
        native.vertical_unit_metres,
        native.outside_points,
        native.capped_points,
        native.box_counts,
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
