"""Running a model on a survey's files with a Dask cluster. It needs the package `distributed`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from pumice._core import model as _models
from pumice._core import survey as _core
from pumice._model import Model, precision_name
from pumice._survey import FileOutcome, FileReport, FileSettings, Units, ignore, report_of, warn_of

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["run_folder"]

# Pumice's errors about one file. Any other, such as a missing device, ends the job.
_FILE_ERRORS = (OSError, ValueError, TypeError, IndexError, MemoryError)


def _load(contents: bytes, device: str, dtype: str) -> Model:
    return Model(_models.Model.from_bytes(contents), device, dtype)


def _find_footprint(
    model: Model, file: FileOutcome, settings: FileSettings
) -> _core.Footprint | str:
    try:
        return _core.find_footprint(model._runner, file.input, file.output, settings.native())
    except _FILE_ERRORS as error:
        return str(error)


def _run_file(
    model: Model, file: FileOutcome, margin: _core.Margin, settings: FileSettings
) -> FileReport | str:
    options = settings.native()
    try:
        return report_of(_core.run_among(model._runner, file.input, margin, file.output, options))
    except _FILE_ERRORS as error:
        return str(error)


def _gather(client: "Client", futures: dict[int, Any]) -> dict[int, Any]:
    """Each task's result, or a message if it ended one worker after another."""
    from distributed import KilledWorker, as_completed

    results = {}
    for future in as_completed(futures.values(), loop=client.loop):  # type: ignore[no-untyped-call]
        try:
            results[future.key] = future.result()
        except KilledWorker:
            results[future.key] = "each worker that ran it died; try max_memory"
        # Dask reruns a task whose result dies with its worker, which would write the file again.
        future.release()
    return {index: results[future.key] for index, future in futures.items()}


def run_folder(
    client: "Client",
    model: Model | str | PathLike[str],
    input: str | PathLike[str],
    output: str | PathLike[str],
    *,
    device: str = "cpu",
    dtype: DTypeLike = "float32",
    margins: bool = True,
    resume: bool = False,
    format: str | None = None,
    max_memory: int | str | None = None,
    encoding: str = "binary",
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    units: Units = None,
) -> list[FileOutcome]:
    """`Model.run_folder` on a cluster, with a task for each file, and margins by default.

    The client and all workers must see both folders at the same paths. `model` is read here, unless
    it is loaded already, and the workers load it with `device` and `dtype`. `max_memory` is for
    each task. A task whose worker dies is run again.
    """
    network = model._file if isinstance(model, Model) else _models.Model.load(model)
    precision = precision_name(dtype)
    settings = FileSettings(max_memory, encoding, columns, delimiter, decimal, units)
    options = _core.FolderOptions(settings.native(), format or "", margins, False, ignore)
    # A worker has its own working folder.
    planned = _core.plan_folder(network, Path(input).absolute(), Path(output).absolute(), options)
    files = [FileOutcome(file.input, file.output, None, None) for file in planned]
    # A task, unlike scattered data, can be done again if its worker dies.
    loaded = client.submit(_load, network.to_bytes(), device, precision)

    def submit(function: Any, index: int, *arguments: Any) -> Any:
        return client.submit(function, loaded, files[index], *arguments, settings, pure=False)

    results: dict[int, FileReport | str] = {}
    footprints = [_core.Footprint() for _ in files]
    if margins:
        tasks = {index: submit(_find_footprint, index) for index in range(len(files))}
        for index, found in _gather(client, tasks).items():
            if isinstance(found, str):
                results[index] = found
            else:
                footprints[index] = found
        margin_of = _core.plan_margins(network, [file.input for file in files], footprints)

    tasks = {}
    for index, file in enumerate(files):
        margin = margin_of(index) if margins else _core.Margin()
        job = network, precision, file.input, margin, file.output, settings.native()
        if index not in results and not (resume and _core.is_up_to_date(*job)):
            tasks[index] = submit(_run_file, index, margin)
    results |= _gather(client, tasks)
    for index, result in results.items():
        report, error = (None, result) if isinstance(result, str) else (result, None)
        files[index] = FileOutcome(files[index].input, files[index].output, report, error)
    warn_of(files)
    return files


def __dir__() -> list[str]:
    return __all__
