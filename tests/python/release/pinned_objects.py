"""One of each object in `pumice` that pickles, and what each must still hold when loaded."""

import numpy as np
from recordings import seeded

import pumice
from command import SMALL_MODEL


def make_objects(folder):
    table = pumice.HashMap(2, np.int32)
    table.insert([[1, 2], [3, 4], [5, 6]])
    table.erase([[3, 4]])
    points = seeded("points").uniform(0, 2, (20, 4)).astype("f4")
    pumice.write_cloud(folder / "cloud.las", dict(zip("xyz", points.T, strict=False)))
    return {
        "tensor": pumice.asarray(points).T,
        "table": table,
        "model": pumice.load(SMALL_MODEL),
        "cloud": pumice.read_cloud(folder / "cloud.las"),
        "function": pumice.sum,
        "outcome": pumice.FileOutcome("a", "b", pumice.FileReport(4, 1, 2, 1, [3], None, []), None),
    }


def use_objects(objects, folder):
    tensor, table, cloud = objects["tensor"], objects["table"], objects["cloud"]
    pumice.write_cloud(folder / "again.las", cloud)
    again = pumice.read_cloud(folder / "again.las")
    return {
        "tensor": tensor.numpy(),
        "rows": table.insert([[5, 6], [7, 8], [1, 2], [9, 9]])[0].numpy(),
        "scores": objects["model"](tensor.T),
        "sums": objects["function"](tensor, 1).numpy(),
        "class_counts": np.array(objects["outcome"].report.class_counts),
        **{f"cloud.{name}": values for name, values in cloud.items()},
        "written again": again.positions(),
    }
