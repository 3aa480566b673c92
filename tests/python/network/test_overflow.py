import numpy as np
from model_files import Network

from command import report


def test_run_warns_of_scores_that_overflow_float16(tmp_path, device):
    net = Network(channels=1, features=[{"kind": "intensity"}])
    net.node("linear", "input", tensors={"weight": [[1000]]})
    model, cloud = tmp_path / "net.safetensors", tmp_path / "cloud.npy"
    model.write_bytes(net.to_bytes())
    np.save(cloud, [[0, 0, 0, 65], [1, 0, 0, 66], [2, 0, 0, -66], [np.nan, 0, 0, 1]])

    def warnings(dtype):
        options = ["-o", tmp_path / "out.npy", "--device", device, "--dtype", dtype]
        return " ".join(report("run", model, cloud, *options)["warnings"])

    assert "2 point(s) overflowed float16; run the model in bfloat16" in warnings("float16")
    assert "overflowed" not in warnings("bfloat16")
