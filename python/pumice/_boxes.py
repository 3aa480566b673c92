"""What a detector finds."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pumice._arrays import asarray
from pumice._core import model as _core


class Boxes:
    """Upright boxes, in metres, in the frame of the cloud and in the detector's order.

    `table` is [boxes, 10 or 12], as a detector's output: batch, x, y, z, length, width, height,
    yaw, score, the class's index, and perhaps vx and vy. Indexing picks rows, as in
    `boxes[boxes.scores > 0.5]`.
    """

    def __init__(self, table: ArrayLike, class_names: Sequence[str] = ()) -> None:
        self.table: NDArray[np.float32] = np.asarray(table, np.float32)
        self.class_names = list(class_names)
        if self.table.ndim != 2 or self.table.shape[1] not in (10, 12):
            raise ValueError(
                f"Boxes: got a table of shape {list(self.table.shape)}; expected [boxes, 10 or 12]"
            )

    @property
    def centers(self) -> NDArray[np.float32]:
        return self.table[:, 1:4]

    @property
    def sizes(self) -> NDArray[np.float32]:
        """The length along the heading, the width and the height."""
        return self.table[:, 4:7]

    @property
    def yaws(self) -> NDArray[np.float32]:
        """The heading, in radians from x towards y."""
        return self.table[:, 7]

    @property
    def scores(self) -> NDArray[np.float32]:
        return self.table[:, 8]

    @property
    def classes(self) -> NDArray[np.int32]:
        """Indices into `class_names`."""
        return self.table[:, 9].astype(np.int32)

    @property
    def names(self) -> list[str]:
        """That of each box's class, or "class_N" if it has none."""
        named = dict(enumerate(self.class_names))
        return [named.get(index, f"class_{index}") for index in self.classes.tolist()]

    @property
    def velocities(self) -> NDArray[np.float32] | None:
        """Along x and y, in metres a second, if the detector gives them."""
        return self.table[:, 10:] if self.table.shape[1] > 10 else None

    def write(self, path: str | PathLike[str]) -> None:
        """Writes a .csv or a .json file, as `pumice run` does."""
        extension = Path(path).suffix.lower()
        if extension not in (".csv", ".json"):
            raise ValueError(f"cannot write boxes to '{path}'; expected a .csv or a .json file")
        _core.write_boxes(path, asarray(self.table), self.class_names, extension == ".json")

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: int | slice | ArrayLike) -> "Boxes":
        return Boxes(self.table[np.atleast_1d(np.arange(len(self))[rows])], self.class_names)  # type: ignore[index]

    def __repr__(self) -> str:
        return f"<pumice.Boxes: {len(self)} of {len(self.class_names)} classes>"
