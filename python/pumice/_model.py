"""Loading a model file and running it."""

import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pumice import _survey
from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import io as _clouds
from pumice._core import model as _core
from pumice._core import survey as _files
from pumice._io import Points, native_cloud, points_array, read_cloud, warn_if_transposed

_SAMPLE_POINTS = 1024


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

        `points` is an [N, C] array of x, y, z and then `required_fields`, whose further columns are
        ignored; or a structured array, a dict of columns or a laspy object, whose fields are found
        by name. A point with a position or a required field that is not finite is left out, and
        its row is NaN. So is one that is `withheld`, or whose `classification` is noise (7 or 18).

        The model sees metres. `units` overrules what the cloud's file said: a name such as "ft",
        "us-ft" or "mm", a length in metres, or a pair such as "m,ft" for x and y and then z.
        """
        return _for_each_point(self._predict(points, units)).scores.numpy()

    def classify(self, points: Points, *, units: _survey.Units = None) -> NDArray[np.int32]:
        """The index of each point's class, or -1 where it has none."""
        return _for_each_point(self._predict(points, units)).classes().numpy()

    def outputs(self, points: Points, *, units: _survey.Units = None) -> dict[str, Output]:
        """Each output by name. One on the input's voxels has a row for each point."""
        return _name_outputs(self._predict(points, units))

    def run_voxels(
        self,
        coordinates: ArrayLike | Tensor,
        features: ArrayLike | Tensor,
        *,
        extent: Sequence[int] = (),
        batches: int | None = None,
    ) -> dict[str, Output]:
        """Each output by name, on the model's device.

        `coordinates` is integers [N, 1 + dims], batch first. `features` is finite floats, with a
        column for each of `input_channels`. An `extent` bounds the grid, as spconv's
        `spatial_shape` does. By default the last batch is the highest.
        """
        indices = asarray(coordinates, device=self.device)
        values = asarray(features, device=self.device)
        sizes = [int(size) for size in extent]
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
        """`pumice run` on a file: a .npy output gets the scores, any other the input with classes.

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
        """None if the model takes only voxelized input."""
        return self._file.voxel_size or None

    @property
    def input_channels(self) -> list[str]:
        """A name for each of the features that a voxel holds."""
        return self._file.input_channels

    @property
    def required_fields(self) -> list[str]:
        """What a cloud needs besides x, y and z."""
        return self._file.required_fields

    @property
    def class_names(self) -> list[str]:
        """One for each channel of the first output, or none if the model does not classify."""
        return self._file.class_names

    @property
    def output_names(self) -> list[str]:
        return self._file.output_names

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

    def _predict(self, points: Points, units: _survey.Units) -> _core.Prediction:
        if hasattr(points, "point_format"):
            points = _from_laspy(points)
        if isinstance(points, np.ndarray) and points.dtype.names is not None:
            columns = {name: points[name] for name in points.dtype.names}
            points = {name: column for name, column in columns.items() if _is_field(column)}
        if isinstance(points, Mapping):
            cloud = native_cloud(points)
            prediction = self._runner.run_cloud(cloud, _survey.units_text(units))
        else:
            array = points_array(points)
            prediction = self._runner.run_array(array, _survey.units_text(units))
            warn_if_transposed(array, stacklevel=4)
            cloud = _clouds.Cloud.from_array(array[:: len(array) // _SAMPLE_POINTS + 1, :3])
        for warning in cloud.unit_doubts(_survey.units_text(units)):
            warnings.warn(warning, stacklevel=3)
        return prediction


def _for_each_point(prediction: _core.Prediction) -> _core.Prediction:
    if prediction.scores.shape[1] == 0:
        raise ValueError(
            "the model has no output on its input's voxels, so it gives no value for each point; "
            "use `outputs`"
        )
    return prediction


def _from_laspy(points: Any) -> Points:
    """A whole file is read as `read_cloud` would, units too. Bare records give their fields."""
    if not hasattr(points, "header"):
        columns = {name: np.asarray(points[name]) for name in points.point_format.dimension_names}
        columns |= {axis: np.asarray(points[axis]) for axis in "xyz"}
        return {
            name: x for name, x in columns.items() if _is_field(x) and name not in ("X", "Y", "Z")
        }
    with tempfile.NamedTemporaryFile(suffix=".las") as file:
        points.write(file.name)
        return read_cloud(file.name)


def _name_outputs(prediction: _core.Prediction) -> dict[str, Output]:
    return {name: Output(values, indices) for name, values, indices in prediction.outputs()}


def _is_field(column: NDArray[Any]) -> bool:
    """A record may also hold text or lists, which no model reads."""
    return column.dtype.kind in "biuf" and column.ndim == 1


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
