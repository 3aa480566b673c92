"""A folder of classified clouds, sorted into square cells in a temporary file."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pumice._core import Tensor, training
from pumice._training.classes import CODES
from pumice._training.dice import Floats

# x and y are from the cell's corner, and z from the tile's first point.
_RECORD = np.dtype([("position", "f4", 3), ("code", "u1")])
# A run is the records of one cell from one piece of the file, in random order.
_RUN = np.dtype([("cell", "i4", 2), ("count", "i4"), ("start", "i8")])
_SUFFIXES = {".las", ".laz", ".ply", ".pcd", ".csv", ".npz"}


@dataclass(frozen=True)
class Reading:
    """How the files are read."""

    field: str
    units: str
    keeps_noise: bool
    cell_size: float
    held_out_share: float


@dataclass(frozen=True)
class Crop:
    """Points whose x and y are from the place that was asked for."""

    positions: Floats
    codes: NDArray[np.uint8]
    is_held_out: NDArray[np.bool_]


def find_clouds(folder: Path) -> list[Path]:
    if folder.is_file():
        return [folder]
    if not folder.is_dir():
        raise ValueError(f"cannot read '{folder}': no such folder")
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    )
    if not paths:
        raise ValueError(f"the folder '{folder}' holds no point-cloud file")
    return paths


class Tile:
    """One file. Its points stay in `spill`, which tiles share, and only an index is in memory.

    The points west of `held_out_x` are held out. `is_asprs` says whether the codes are ASPRS's.
    """

    def __init__(self, path: Path, reading: Reading, spill: IO[bytes]) -> None:
        self.cell_size = reading.cell_size
        self.code_counts = np.zeros(CODES, np.int64)
        self._descriptor = spill.fileno()
        self._origin: NDArray[np.float64] | None = None
        runs, eastings = [np.empty(0, _RUN)], [np.empty(0, np.float32)]

        def add(positions: Tensor, labels: Tensor) -> None:
            points, codes = self._usable(positions.numpy(), labels.numpy(), reading.field)
            if len(codes):
                runs.append(self._store(points, codes, spill))
                eastings.append(points[:: max(len(codes) // 4096, 1), 0].astype(np.float32))

        try:
            file = training.read_labelled_points(
                path, reading.field, reading.units, reading.keeps_noise, add
            )
        except ValueError as error:
            raise ValueError(f"'{path}': {error}") from None
        spill.flush()
        self.is_asprs, self.warnings = file.is_asprs, file.warnings
        self.runs = np.concatenate(runs)
        self.size = int(self.code_counts.sum())
        self.held_out_x = -math.inf
        if self.size and reading.held_out_share > 0:
            self.held_out_x = float(np.quantile(np.concatenate(eastings), reading.held_out_share))

    def density(self, cell: NDArray[np.int32]) -> float:
        """The points to a square metre in the fullest cell beside this one."""
        near = self.runs[(abs(self.runs["cell"] - cell) <= 1).all(axis=1)]
        counts = np.bincount((near["cell"] - cell + 1) @ np.array([3, 1]), near["count"])
        return float(counts.max()) / self.cell_size**2

    def read(self, x: float, y: float, half: float, share: float = 1) -> Crop:
        """About that share of the points in a square, whose side is twice `half`."""
        corners = self.runs["cell"] * self.cell_size - [x, y]
        is_near = ((corners < half) & (corners + self.cell_size > -half)).all(axis=1)
        runs = self.runs[is_near]
        counts = np.ceil(runs["count"] * share).astype(np.int64)
        stored = b"".join(
            os.pread(self._descriptor, count * _RECORD.itemsize, start)
            for count, start in zip(counts.tolist(), runs["start"].tolist(), strict=True)
        )
        records = np.frombuffer(stored, _RECORD)
        positions = records["position"].copy()
        positions[:, :2] += corners[is_near].astype(np.float32).repeat(counts, axis=0)
        is_inside = np.maximum(abs(positions[:, 0]), abs(positions[:, 1])) <= half
        positions = positions[is_inside]
        return Crop(positions, records["code"][is_inside], positions[:, 0] < self.held_out_x - x)

    def _usable(
        self, positions: NDArray[np.float64], labels: NDArray[np.float64], field: str
    ) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        is_usable = np.isfinite(positions).all(axis=1)
        positions, labels = positions[is_usable], labels[is_usable]
        is_code = (labels >= 0) & (labels < CODES) & (labels == np.floor(labels))
        if not is_code.all():
            raise ValueError(
                f"the field '{field}' holds {labels[~is_code][0]:g}; expected classes from 0 to 255"
            )
        if len(labels):
            self._origin = positions[0].copy() if self._origin is None else self._origin
            positions -= self._origin
            if (distance := abs(positions).max()) > 1e9 * self.cell_size:
                raise ValueError(f"two points are {distance:g} m apart; check the file's units")
        return positions, labels.astype(np.uint8)

    def _store(
        self, positions: NDArray[np.float64], codes: NDArray[np.uint8], spill: IO[bytes]
    ) -> NDArray[np.void]:
        self.code_counts += np.bincount(codes, minlength=CODES)
        cells = np.floor(positions[:, :2] / self.cell_size).astype(np.int64)
        keys = (cells[:, 0] << 32) + cells[:, 1]
        order = np.random.default_rng(0).permutation(len(keys))
        order = order[np.argsort(keys[order], kind="stable")]
        records = np.empty(len(keys), _RECORD)
        records["position"], records["code"] = positions[order], codes[order]
        records["position"][:, :2] = (positions[:, :2] - cells * self.cell_size)[order]

        _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        runs = np.empty(len(firsts), _RUN)
        runs["cell"], runs["count"] = cells[order[firsts]], counts
        runs["start"] = spill.tell() + firsts * _RECORD.itemsize
        spill.write(records.tobytes())
        return runs
