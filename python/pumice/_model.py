"""Loading a model file and running it."""

import json
import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pumice import _survey
from pumice._arrays import asarray
from pumice._boxes import Boxes
from pumice._core import Tensor
from pumice._core import model as _core
from pumice._core import survey as _files
from pumice._io import Points
from pumice._points import run_on
from pumice.recipe import Recipe

_NOT_FOR_POINTS = "no output on its input's voxels, so it gives no value for each point"


class Output(NamedTuple):
    """One output of a model: float32 values, and their voxels if those are not the input's."""

    values: Tensor
    coordinates: Tensor | None


class Model:
    """A network, ready on one device. `pumice.load` makes one. Threads may share it."""

    def __init__(self, file: _core.Model, device: str, precision: str) -> None:
        self._file = file
        self._runner = _core.Runner.make(file, device, precision)

    def __call__(self, points: Points, *, units: _survey.Units = None) -> NDArray[np.float32]:
        """The network's scores, one row for each point. Several outputs lie side by side.

        `points` is an [N, C] array of x, y, z, `required_fields` and any of `optional_fields`,
        whose further columns are ignored; or a structured array, a dict of columns or a laspy
        object, whose fields are found by name. A point with a position or a field that is not
        finite is left out, and its row is NaN. So is one outside the model's range, one that is
        `withheld`, and one whose `classification` is noise (7 or 18).

        The model sees metres. `units` overrules what the cloud's file said: a name such as "ft",
        "us-ft" or "mm", a length in metres, or a pair such as "m,ft" for x and y and then z.
        """
        self._require_output("points", _NOT_FOR_POINTS)
        return self._predict(points, units).scores.numpy()

    def classify(self, points: Points, *, units: _survey.Units = None) -> NDArray[np.int32]:
        """The index of each point's class, or -1 where it has none."""
        self._require_output("points", _NOT_FOR_POINTS)
        return self._predict(points, units, classes_only=True).classes().numpy()

    def detect(self, points: Points, *, units: _survey.Units = None) -> Boxes:
        """The objects that a detector finds."""
        self._require_output("boxes", "no output of boxes")
        outputs = self._predict(points, units, classes_only=True).outputs()
        _, table, _ = outputs[self.output_kinds.index("boxes")]
        return Boxes(table.numpy(), self.class_names)

    def outputs(self, points: Points, *, units: _survey.Units = None) -> dict[str, Output]:
        """Each output by name. One on the input's voxels has a row for each point."""
        return _name_outputs(self._predict(points, units))

    def run_voxels(
        self,
        coordinates: ArrayLike | Tensor,
        features: ArrayLike | Tensor,
        *,
        extent: Sequence[int] | None = (),
        batches: int | None = None,
    ) -> dict[str, Output]:
        """Each output by name, on the model's device.

        `coordinates` is integers [N, 1 + dims], batch first. `features` is finite floats, with a
        column for each of `input_channels`. An `extent` bounds the grid, as spconv's
        `spatial_shape` does, and by default is that of the recipe's range. By default the last
        batch is the highest.
        """
        indices = asarray(coordinates, device=self.device)
        values = asarray(features, device=self.device)
        sizes = [] if extent is None else [int(size) for size in extent]
        return _name_outputs(self._runner.run_voxels(indices, values, sizes, batches))

    def run_file(
        self,
        input: str | PathLike[str],
        output: str | PathLike[str],
        *,
        max_memory: int | str | None = None,
        png: str | PathLike[str] | None = None,
        progress: Callable[[str, float], object] | None = None,
        encoding: str = "binary",
        columns: Sequence[str] | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        units: _survey.Units = None,
    ) -> _survey.FileReport:
        """`pumice run` on a file: the output's extension says whether it gets classes or scores.

        A .npy file gets the scores, a .npz file all outputs, a detector's .csv or .json file its
        boxes, and any other the input with classes.

        `max_memory` is the bytes, or a size such as "2GB", that the run may add to the process's
        memory. The cloud is then run in tiles, with the same result, and `progress(stage, done)`
        is told the share of "read", "compute" and "write" that is done. The other options are
        those of `read_cloud` and `write_cloud`, and of calling the model.
        """
        settings = _survey.FileSettings(max_memory, encoding, columns, delimiter, decimal, units)
        native = _files.run_file(self._runner, input, output, settings.native(png, progress))
        report = _survey.report_of(native)
        _survey.warn_of([_survey.FileOutcome(Path(input), Path(output), report, None)])
        return report

    def run_folder(
        self,
        input: str | PathLike[str],
        output: str | PathLike[str],
        *,
        margins: bool = False,
        resume: bool = False,
        format: str | None = None,
        max_memory: int | str | None = None,
        progress: Callable[[str, float], object] | None = None,
        encoding: str = "binary",
        columns: Sequence[str] | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        units: _survey.Units = None,
    ) -> list[_survey.FileOutcome]:
        """`run_file` on each cloud under a folder. A file that fails gives only a warning.

        With `margins`, the files are parts of one cloud, and get that cloud's result. `resume`
        skips those whose output is up to date. `format` is the outputs' extension. `progress` also
        has the stage "files".
        """
        settings = _survey.FileSettings(max_memory, encoding, columns, delimiter, decimal, units)
        tell: _survey.Progress = progress or _survey.ignore
        options = _files.FolderOptions(
            settings.native(None, progress),
            format or "",
            margins,
            resume,
            lambda _, finished, files: tell("files", finished / files),
        )
        native = _files.run_folder(self._runner, input, output, options)
        outcomes = [_survey.outcome_of(outcome) for outcome in native]
        _survey.warn_of(outcomes)
        return outcomes

    @property
    def device(self) -> str:
        return self._runner.device

    @property
    def dtype(self) -> str:
        """One of "float32", "tf32", "float16" and "bfloat16"."""
        return self._runner.precision

    @property
    def voxel_size(self) -> float | None:
        """Along x. None if the model takes only voxelized input."""
        return self._file.voxel_size or None

    @property
    def recipe(self) -> Recipe | None:
        """How points become voxels. None if the model takes only voxelized input."""
        stored = self._file.recipe_json
        return Recipe._from_metadata(json.loads(stored)) if stored else None

    @property
    def input_channels(self) -> list[str]:
        """A name for each of the features that a voxel holds."""
        return self._file.input_channels

    @property
    def required_fields(self) -> list[str]:
        """What a cloud needs besides x, y and z."""
        return self._file.required_fields

    @property
    def optional_fields(self) -> list[str]:
        """What the model reads if a cloud has it, such as the time of a sweep."""
        return self._file.optional_fields

    @property
    def class_names(self) -> list[str]:
        """Those of a detector's boxes, or else one for each channel of the first output, if any."""
        return self._file.class_names

    @property
    def output_names(self) -> list[str]:
        return self._file.output_names

    @property
    def output_kinds(self) -> list[str]:
        """What each output's rows are: "points", "voxels", "batches", "dense" or "boxes"."""
        return self._file.output_kinds

    @property
    def parameter_count(self) -> int:
        return self._file.parameter_count

    @property
    def is_trained(self) -> bool:
        """False if the weights are random, so that the predictions mean nothing."""
        return self._file.is_trained

    def __repr__(self) -> str:
        state = "" if self.is_trained else ", untrained"
        return (
            f"<pumice.Model: {self.parameter_count:,} parameters{state}, "
            f"{self.dtype} on {self.device}>"
        )

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[Any, ...]]:
        return load, (self._file.to_bytes(), self.device, self.dtype)

    def _predict(
        self, points: Points, units: _survey.Units, classes_only: bool = False
    ) -> _core.Prediction:
        prediction = run_on(
            lambda cloud, unit: self._runner.run(cloud, unit, classes_only), points, units, 3
        )
        if prediction.capped_points > 0:
            warnings.warn(
                "the cloud has more voxels than the model takes, so the last ones are left out",
                stacklevel=3,
            )
        return prediction

    def _require_output(self, kind: str, otherwise: str) -> None:
        if kind not in self.output_kinds:
            advice = "`detect`" if "boxes" in self.output_kinds else "`outputs`"
            raise ValueError(f"the model has {otherwise}; use {advice}")


def _name_outputs(prediction: _core.Prediction) -> dict[str, Output]:
    return {name: Output(values, indices) for name, values, indices in prediction.outputs()}


def load(
    model: str | PathLike[str] | bytes, device: str = "cpu", dtype: DTypeLike = "float32"
) -> Model:
    """Loads a model file, given its path or its contents, onto a device.

    "aerial" names the starter model, which comes with Pumice.

    `dtype` is that of the weights and activations: float32, float16, bfloat16, or "tf32", which is
    float32 with faster, coarser products on GPUs that have them.
    """
    file = _core.Model.from_bytes(model) if isinstance(model, bytes) else _core.Model.load(model)
    return Model(file, device, precision_name(dtype))


def precision_name(dtype: DTypeLike) -> str:
    return dtype if isinstance(dtype, str) else np.dtype(dtype).name
