"""Tensors in .npz archives, against NumPy."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pumice

ARRAYS = {
    "höhe/a b": np.arange(24, dtype="float16").reshape(2, 3, 4).T,
    "none": np.zeros((0, 3), "uint64"),
    "flag": np.array(True),
}


def test_numpy_reads_what_we_write(device, tmp_path):
    tensors = {name: pumice.asarray(array, device=device) for name, array in ARRAYS.items()}
    pumice.write_npz(tmp_path / "a.npz", tensors | {"narrow": pumice.ones(2, "bfloat16")})
    with np.load(tmp_path / "a.npz") as archive:
        for name, array in (ARRAYS | {"narrow": np.ones(2, "float32")}).items():
            assert_array_equal(archive[name], array, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_we_read_what_numpy_writes(device, save, tmp_path):
    save(tmp_path / "a.npz", **ARRAYS)
    tensors = pumice.read_npz(tmp_path / "a.npz", device=device)
    assert list(tensors) == list(ARRAYS)
    for name, array in ARRAYS.items():
        assert tensors[name].device == device
        assert_array_equal(tensors[name].numpy(), array, strict=True)


def test_a_name_that_cannot_be_stored_leaves_the_earlier_file(tmp_path):
    pumice.write_npz(tmp_path / "a.npz", {"kept": [1]})
    for name in ["a\0b", "a" * 70000]:
        with pytest.raises(ValueError, match="up to 1024 bytes, and no NUL"):
            pumice.write_npz(tmp_path / "a.npz", {name: [2]})
    assert list(pumice.read_npz(tmp_path / "a.npz")) == ["kept"]


def test_what_is_no_archive_of_arrays_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "other.npz", "w") as archive:
        archive.writestr("notes.txt", "")
    np.save(tmp_path / "one.npy", [1])
    for name, cause in {"other.npz": "'notes.txt' is not a NumPy", "one.npy": "not a ZIP"}.items():
        with pytest.raises(OSError, match=f"{name}.*{cause}"):
            pumice.read_npz(tmp_path / name)
