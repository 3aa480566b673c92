"""`install()` changes a whole process, so each test has its own."""

import subprocess
import sys
from pathlib import Path

import pytest
from open3d_cases import UNAVAILABLE

HIDE = "sys.modules['open3d'] = None\n"
INSTALL = """
import pumice.open3d
pumice.open3d.install()
pumice.open3d.install()
import open3d
import open3d.ml.torch as ml3d
import open3d.ml.torch.ops
from open3d.ml.torch.classes import RaggedTensor
from open3d.ml.torch.layers import KNNSearch
import torch
assert ml3d is pumice.open3d.ml.torch and KNNSearch is ml3d.layers.KNNSearch
assert KNNSearch()(torch.eye(3), torch.eye(3), 1).neighbors_index.tolist() == [0, 1, 2]
assert open3d._build_config["BUILD_PYTORCH_OPS"]
"""


def run(script, folder, files=None):
    for name, text in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    start = (
        f"import sys\nfrom pytest import raises\nsys.path.append({str(Path(__file__).parent)!r})\n"
    )
    command = [sys.executable, "-c", start + script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode == UNAVAILABLE:
        pytest.skip(f"Open3D does not load: {done.stdout}")
    assert done.returncode == 0, done.stderr


def test_without_open3d(tmp_path):
    script = """
import importlib.util
import numpy as np
import open3d.core as o3c
from open3d.ml.contrib import iou_bev_cpu, subsample, subsample_batch
from open3d.visualization.tensorboard_plugin import summary
assert importlib.util.find_spec("open3d") and not open3d._build_config["BUILD_GUI"]
assert o3c.cuda.device_count() == sum("cuda" in name for name in pumice.devices())
points = o3c.Tensor.from_numpy(np.eye(3))
assert o3c.nns.NearestNeighborSearch(points).knn_search(points, 1)[0].shape == (3, 1)
for name in ["open3d.geometry", "open3d.core.HashMap", "open3d.ml.tf", "open3d.ml.torch.absent"]:
    with raises(AttributeError, match=f"{name} is not part"):
        eval(name)
with raises(AttributeError, match="open3d.core.Tensor.svd is not part"):
    points.svd()
with raises(ImportError, match="open3d.io"):
    import open3d.io

with raises(AttributeError, match="open3d.ml.torch.models is Open3D-ML's"):
    ml3d.models
sys.path.append("checkout")
from open3d.ml.torch.models import Net
import ml3d as checkout
assert Net is KNNSearch and ml3d.models is checkout.torch.models
assert open3d.ml.utils is checkout.utils
"""
    files = dict.fromkeys(["__init__.py", "utils.py", "torch/__init__.py"], "")
    files["torch/models.py"] = "from open3d.ml.torch.layers import KNNSearch as Net"
    run(HIDE + INSTALL + script, tmp_path, {f"checkout/ml3d/{k}": v for k, v in files.items()})


def test_beside_an_open3d_for_another_pytorch(tmp_path):
    files = {
        "open3d/__init__.py": "_build_config = {}\nfrom open3d import geometry, ml",
        "open3d/geometry.py": "",
        "open3d/ml/__init__.py": "",
        "open3d/ml/torch/__init__.py": "raise RuntimeError('needs another PyTorch')",
        "open3d/ml/torch/models.py": "from open3d.ml.torch.layers import KNNSearch as Net",
    }
    script = "assert open3d.geometry.__file__ and ml3d.models.Net is KNNSearch"
    run("import open3d" + INSTALL + script, tmp_path, files)


def test_beside_the_real_open3d(tmp_path):
    start = "import open3d_cases\ncompiled = open3d_cases.load_open3d()"
    script = """
from open3d.ml.contrib import subsample
assert subsample is compiled.ml.contrib.subsample
cloud = compiled.geometry.PointCloud(compiled.utility.Vector3dVector(torch.eye(3).numpy()))
assert compiled.io.write_point_cloud("cloud.ply", cloud)
assert pumice.read_cloud("cloud.ply")["x"].tolist() == [1, 0, 0]
assert "open3d_torch_ops" not in str(torch.ops.loaded_libraries)
"""
    run(start + INSTALL + script, tmp_path)


def test_an_open3d_that_cannot_load_is_replaced_and_errors_say_why(tmp_path):
    files = {
        "open3d/__init__.py": "import open3d.core\nraise OSError('no libGL')",
        "open3d/core.py": "",
    }
    script = """
from open3d.core import Tensor
with raises(AttributeError, match="open3d.io is not part.*no libGL"):
    open3d.io
"""
    run(INSTALL + script, tmp_path, files)


def test_installing_too_late(monkeypatch):
    import pumice.open3d

    monkeypatch.setitem(sys.modules, "open3d.ml.torch", pytest)
    with pytest.raises(RuntimeError, match="already imported"):
        pumice.open3d.install()
