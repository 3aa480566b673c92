import json
from pathlib import Path

import numpy as np
import pytest
import reference
from model_files import pack, scene, small_unet, unpack

import pumice

UNET = small_unet().to_bytes()


def test_version_1_file_still_opens(device):
    """Never regenerate this file: every later release must read it."""
    path = Path(__file__).with_name("version_1.safetensors")
    model = pumice.load(path, device)
    assert (model.class_names, model.voxel_size) == (["ground", "tree", "roof"], 0.25)
    voxels = reference.voxelize(scene(), 0.25)
    file = reference.ModelFile(path.read_bytes())
    expected = reference.run_plain(file, voxels.indices, voxels.features)
    assert reference.relative_error(model(scene()), expected[voxels.point_rows]) < 1e-5


def test_half_weights_written_by_the_safetensors_package():
    safetensors = pytest.importorskip("safetensors.numpy")
    halves = {name: values.astype(np.float16) for name, values in small_unet().tensors.items()}
    contents = safetensors.save(halves, {**unpack(UNET)[0]["__metadata__"], "author": "someone"})
    expected = pumice.load(UNET)(scene())
    assert reference.relative_error(pumice.load(contents)(scene()), expected) < 3e-3


def test_missing_file_and_unknown_settings(tmp_path):
    with pytest.raises(OSError, match=r"absent\.safetensors"):
        pumice.load(tmp_path / "absent.safetensors")
    with pytest.raises(ValueError, match="tpu"):
        pumice.load(UNET, "tpu")
    with pytest.raises(ValueError, match="cannot run in 'int8'"):
        pumice.load(UNET, dtype=np.int8)


def test_every_truncation_is_refused():
    for size in [*range(20), *range(20, len(UNET), 97), len(UNET) - 1]:
        with pytest.raises(OSError, match=r"truncated|empty"):
            pumice.load(UNET[:size])


def test_a_changed_header_byte_is_refused_or_runs():
    random, points = np.random.default_rng(0), scene(50)
    header_end = len(UNET) - len(unpack(UNET)[1])
    messages = []
    for _ in range(1500):
        damaged = bytearray(UNET)
        damaged[random.integers(header_end)] = random.choice(list(b'0189-"[{,\\e\n\x00\xff'))
        try:
            assert len(pumice.load(bytes(damaged))(points)) == len(points)
        except OSError as error:
            messages.append(str(error))
    assert len(messages) > 1000
    assert not any("\n" in message for message in messages)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("version", 2, "format version 2.*upgrade"),
        ("voxel_size", 0, "expected a positive number"),
        ("features", [{"kind": "curvature"}], "unknown kind 'curvature'"),
        ("features", [{"kind": "offset"}], "'input' has 3 channels"),
        ("classes", ["one"], "1 class names, but the output has 3"),
        ("classes", ["a\nb", "c", "d"], "without control characters"),
        ("axes", "xxy", "expected x, y and z"),
        ("novelty", 1, "unknown attribute 'pumice.novelty'"),
        ("classes", json.loads("[" * 50 + "]" * 50), "nested"),
    ],
)
def test_bad_metadata(key, value, message):
    net = small_unet()
    net.metadata[key] = value
    with pytest.raises(OSError, match=message):
        pumice.load(net.to_bytes())


@pytest.mark.parametrize(
    ("node", "change", "message"),
    [
        (2, {"op": "attention"}, "node 'relu2': unknown op 'attention'"),
        (2, {"op": "voxelize", "inputs": ["input"] * 3}, "unknown op 'voxelize'"),
        (3, {"allow_tf32": True}, "unknown attribute 'allow_tf32'"),
        (2, {"inputs": ["relu2"]}, "not an earlier node"),
        (2, {"inputs": []}, "has 0 inputs"),
        (2, {"name": "input"}, "already taken"),
        (2, {"slope": 0.1}, "unknown attribute 'slope'"),
        (3, {"stride": 0}, "'stride' is 0"),
        (3, {"stride": [2, 2]}, "has 2 values"),
        (9, {"inputs": ["batch_norm5", "relu2"]}, "different voxels"),
        (4, {"groups": 3}, r"then \[2, out\]"),
        (2, {"op": "clip", "min": 1, "max": 0}, "'min' is greater"),
        (2, {"op": "leaky_relu", "slope": 1e300}, "float32 can hold"),
        (2, {"op": "columns", "start": 2, "stop": 9}, "'stop' is 9"),
        (2, {"op": "max_pool"}, "'size' is missing"),
        (2, {"op": "max_pool", "size": 1000}, "taps; the limit is 4096"),
        (2, {"op": "from_dense"}, "is on voxels; expected a value that is dense"),
        (2, {"op": "global_max_pool"}, "a row for each batch; expected a value that is on voxels"),
        (2, {"op": "prune", "inputs": ["input", "input"]}, "has 4 channels; expected 1"),
        (2, {"op": "multiply", "inputs": ["input", "batch_norm1"]}, "cannot multiply"),
        (2, {"op": "sum_pool", "size": 2, "taps": [8]}, "a tap is 8"),
        (2, {"op": "sum_pool", "size": 2, "taps": []}, "'taps' has 0 values"),
        (3, {"taps": [0], "size": 2}, "weight"),
        (3, {"first_axis_fastest": True}, "unknown attribute 'first_axis_fastest'"),
        (2, {"op": "instance_norm", "groups": 3}, "3 groups do not divide 8 channels"),
        (2, {"op": "broadcast", "onto": "input"}, "is on voxels; expected a value that"),
        (2, {"op": "gather_rows", "inputs": ["input"] * 3}, "unknown op 'gather_rows'"),
        (8, {"of": "relu2"}, "'of' names 'relu2'"),
    ],
)
def test_bad_node(node, change, message):
    net = small_unet()
    net.nodes[node] |= change
    with pytest.raises(OSError, match=message):
        pumice.load(net.to_bytes())


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("linear10.bias", [0, 0], r"shape \[2\]; expected \[3\]"),
        ("linear10.bias", [0, np.nan, 0], "NaN"),
        ("batch_norm1.running_var", [-1] * 8, "negative"),
        ("stray", [1], "belongs to no node"),
    ],
)
def test_bad_tensor(name, values, message):
    net = small_unet()
    net.tensors[name] = np.float32(values)
    with pytest.raises(OSError, match=message):
        pumice.load(net.to_bytes())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [2**40, 2**40]}, "does not fit"),
        ({"data_offsets": [0, 12]}, "overlap"),
        ({"data_offsets": [2**62, 2**62 + 12]}, "gap"),
        ({"dtype": "I32"}, "expected F32"),
    ],
)
def test_bad_container(change, message):
    header, data = unpack(UNET)
    header["linear10.bias"] |= change
    with pytest.raises(OSError, match=message):
        pumice.load(pack(header, data))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"nodes": [], "nodes": []}', "has the key 'nodes' twice"),
        ("[" + "{}," * 1_000_000 + "{}]", "more than 1000000 values"),
        ('{"nodes": []}\0', "not valid JSON at byte 14"),
    ],
    ids=["repeated key", "too many values", "zero byte"],
)
def test_limits_on_json(text, message):
    header, data = unpack(UNET)
    header["__metadata__"]["pumice.graph"] = text
    with pytest.raises(OSError, match=message):
        pumice.load(pack(header, data))


def test_other_files_are_not_models():
    header, data = unpack(UNET)
    del header["__metadata__"]
    for contents in [pack(header, data), b"ply\nformat ascii 1.0\n"]:
        with pytest.raises(OSError, match="not a model"):
            pumice.load(contents)
