import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import pumice

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


class SerialMap:
    """The documented behaviour, one key at a time."""

    def __init__(self):
        self.rows = {}
        self.free = []

    def insert(self, keys):
        is_new = []
        for key in keys:
            is_new.append(key not in self.rows)
            if is_new[-1]:
                self.rows[key] = self.free.pop() if self.free else len(self.rows)
        return self.find(keys), is_new

    def find(self, keys):
        return [self.rows.get(key, -1) for key in keys]

    def erase(self, keys):
        rows = self.find(keys)
        self.free += [self.rows.pop(key) for key in keys if key in self.rows]
        return rows


def apply_to_both(table, serial, op, keys):
    expected = getattr(serial, op)([tuple(key) for key in keys.tolist()])
    result = getattr(table, op)(keys)
    if op == "insert":
        assert tuple(part.numpy().tolist() for part in result) == expected
    else:
        assert result.numpy().tolist() == expected
    assert (len(table), table.row_limit) == (len(serial.rows), len(serial.rows) + len(serial.free))


@settings(max_examples=60)
@given(
    columns=st.sampled_from([1, 2, 3, 4, 9]),
    dtype=st.sampled_from(INTEGERS),
    calls=st.lists(
        st.tuples(st.sampled_from(["insert", "insert", "find", "erase"]), st.integers(0, 200)),
        max_size=12,
    ),
)
def test_matches_a_dict(device, columns, dtype, calls):
    rng = np.random.default_rng(len(calls))
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 0, 1, limits.max // 2 + 1], dtype)
    table, serial = pumice.HashMap(columns, dtype, device=device), SerialMap()
    for op, count in calls:
        apply_to_both(table, serial, op, rng.choice(values, (count, columns)))
    keys, rows = table.items()
    assert (keys.dtype, rows.dtype) == (dtype, "int32")
    listed = list(zip(map(tuple, keys.numpy().tolist()), rows.numpy().tolist(), strict=True))
    assert listed == sorted(serial.rows.items(), key=lambda item: item[1])


def test_a_sliding_window_stays_small(device):
    table, serial = pumice.HashMap(1, device=device), SerialMap()
    for start in range(0, 6000, 20):
        apply_to_both(table, serial, "insert", np.arange(start, start + 40)[:, None] << 32)
        apply_to_both(table, serial, "erase", np.arange(start, start + 20)[:, None] << 32)
    assert table.row_limit == 40


def test_grows_from_nothing(device):
    cells = np.random.default_rng(0).integers(-60, 60, (600_000, 3), "int32")
    table = pumice.HashMap(3, "int32", device=device)
    rows = np.concatenate([table.insert(part)[0].numpy() for part in np.array_split(cells, 5)])

    _, first, inverse = np.unique(cells @ [1, 200, 40_000], return_index=True, return_inverse=True)
    assert_array_equal(rows, np.argsort(np.argsort(first))[inverse])
    erased = table.erase(cells[cells[:, 0] < 0]).numpy()
    assert_array_equal(erased, rows[cells[:, 0] < 0])
    assert_array_equal(table.find(cells).numpy(), np.where(cells[:, 0] < 0, -1, rows))


def test_keys_may_be_views_lists_or_narrower(device):
    wide = pumice.asarray(np.arange(40).reshape(10, 4), device=device)
    table = pumice.HashMap(3, device=device)
    assert_array_equal(table.insert(wide[:, 1:])[0].numpy(), np.arange(10))
    assert_array_equal(table.find(wide[::-1, 1:].astype("uint8")).numpy(), np.arange(10)[::-1])
    assert_array_equal(table.find([[5, 6, 7], [4, 5, 6]]).numpy(), [1, -1])
    assert table.find([]).shape == (0,)
    single = pumice.HashMap(1, "uint64", device=device)
    assert_array_equal(single.insert([2**64 - 1, 3, 2**64 - 1])[0].numpy(), [0, 1, 0])


@pytest.mark.parametrize(("columns", "dtype"), [(1, "int8"), (2, "uint8"), (3, "int64")])
def test_a_pickled_map_has_the_same_rows_and_the_same_future(columns, dtype, device):
    keys = np.random.default_rng(0).integers(0, 256, (900, columns)).astype(dtype)
    table = pumice.HashMap(columns, dtype, device=device)
    assert len(pickle.loads(pickle.dumps(table))) == 0
    table.insert(keys[:600])
    table.erase(keys[400:100:-1])
    copy = pickle.loads(pickle.dumps(table))
    assert (copy.dtype, copy.device, copy.row_limit) == (dtype, device, table.row_limit)
    assert_array_equal(copy.find(keys).numpy(), table.find(keys).numpy())
    assert_array_equal(copy.insert(keys)[0].numpy(), table.insert(keys)[0].numpy())


VALUES = [("float32", (2, 3)), ("int64", ()), ("bfloat16", 1)]


def values_for(keys, turn):
    whole = keys[:, 0] + np.int16(1000 * turn)
    return whole[:, None, None] * np.ones((2, 3), "f4"), whole, np.full((len(keys), 1), turn)


def filled_map(device):
    """A map that has grown and reused rows, and the turn in which each of its keys came."""
    table, turns = pumice.HashMap(6, "int16", device=device, values=VALUES), {}
    rng = np.random.default_rng(0)
    for turn in range(1, 9):
        keys = rng.integers(0, 200, (30 * turn, 1)).repeat(6, 1).astype("int16")
        if turn % 3 == 0:
            table.erase(keys)
            turns = {key: came for key, came in turns.items() if key not in keys[:, 0]}
            continue
        first, second, third = values_for(keys, turn)
        table.insert(keys, first, second, third.tolist())
        turns = dict.fromkeys(keys[:, 0].tolist(), turn) | turns
    return table, turns


def check_values(table, turns):
    keys, rows = table.items()
    assert sorted(keys.numpy()[:, 0].tolist()) == sorted(turns)
    assert [str(values.dtype) for values in table.values] == [dtype for dtype, _ in VALUES]
    for key, row in zip(keys.numpy(), rows.tolist(), strict=True):
        for held, wanted in zip(table.values, values_for(key[None], turns[key[0]]), strict=True):
            assert_array_equal(held[row].astype("float32").numpy(), wanted[0])


def test_a_key_keeps_the_values_that_it_came_with(device):
    check_values(*filled_map(device))


def test_a_key_without_values_gets_zeros_which_can_be_written(device):
    table = pumice.HashMap(1, device=device, values=[("int32", ())])
    table.insert([5, 6, 5], [50, 60, 70])
    table.erase([5])
    rows, _ = table.insert([7])
    assert table.values[0].tolist() == [0, 60]
    table.values[0][rows] += 3
    table.insert(np.arange(100))
    assert table.values[0][:2].tolist() == [3, 60]


@pytest.mark.parametrize("way", ["pickle", "file", "moved"])
def test_a_copy_has_the_same_values_and_the_same_future(device, way, tmp_path):
    table, turns = filled_map(device)
    table.save(tmp_path / "map.npz")
    copy = {
        "pickle": lambda: pickle.loads(pickle.dumps(table)),
        "file": lambda: pumice.HashMap.load(tmp_path / "map.npz", device=device),
        "moved": lambda: table.to("cpu").to(device),
    }[way]()
    assert (copy.device, copy.dtype) == (device, "int16")
    check_values(copy, turns)
    keys = np.arange(300, dtype="int16")[:, None].repeat(6, 1)
    assert_array_equal(copy.insert(keys)[0].numpy(), table.insert(keys)[0].numpy())


def test_reserving_keeps_the_values_in_place(device):
    table = pumice.HashMap(1, device=device, values=[("int32", ())])
    table.insert([1], [10])
    table.reserve(1000)
    view = table.values[0]
    table.insert(np.arange(1000))
    table.reserve(5)
    view += 1
    assert (table.capacity, table.values[0][0].item()) == (1000, 11)


def test_values_that_do_not_fit_change_nothing(device):
    table = pumice.HashMap(1, device=device, values=[("int32", 2)])
    for values, error, text in [
        ([[[1, 2]], [[3, 4]]], ValueError, "got 2 tensors of values, but the map has 1"),
        ([[1, 2]], ValueError, r"shape \[2\], but expected \[1, 2\]"),
        ([np.ones((1, 2))], TypeError, "float64 values, but the map holds int32"),
    ]:
        with pytest.raises(error, match=text):
            table.insert([4], *values)
    assert len(table) == 0


SAVED = {
    "pumice_hash_map": 1,
    "keys": [[7], [9]],
    "rows": np.array([0, 2], "int32"),
    "free_rows": np.array([1], "int32"),
    "values_0": [70, 0, 90],
}


def test_the_first_version_of_the_file_opens(tmp_path):
    np.savez(tmp_path / "map.npz", **SAVED)
    table = pumice.HashMap.load(tmp_path / "map.npz")
    assert table.insert([9, 8], [1, 80])[0].tolist() == [2, 1]
    assert table.values[0].tolist() == [70, 80, 90]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pumice_hash_map": 2}, "version other than 1"),
        ({"keys": None}, "no array 'keys'"),
        ({"keys": [[7], [7]]}, "distinct keys"),
        ({"keys": [[7.5], [9]]}, "keys are integers"),
        ({"rows": np.array([0, 5], "int32")}, "each row once"),
        ({"values_0": [1]}, "values for each row"),
    ],
)
def test_a_damaged_file_is_named(change, cause, tmp_path):
    np.savez(tmp_path / "map.npz", **{k: v for k, v in (SAVED | change).items() if v is not None})
    with pytest.raises(OSError, match=f"map.npz.*{cause}"):
        pumice.HashMap.load(tmp_path / "map.npz")


def test_threads_take_turns(device):
    table = pumice.HashMap(1, device=device)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda start: table.insert(np.arange(start, start + 2000)), range(0, 20000, 1000)
            )
        )
    assert_array_equal(np.sort(table.find(np.arange(21000)).numpy()), np.arange(21000))


def test_errors_change_nothing(device):
    for columns in (0, 257):
        with pytest.raises(ValueError, match="a key has 1 to 256"):
            pumice.HashMap(columns, device=device)
    with pytest.raises(TypeError, match="keys are integers"):
        pumice.HashMap(1, "float32", device=device)
    table = pumice.HashMap(2, "int32", device=device)
    table.insert([[1, 2]])
    for keys in (np.ones((1, 2), "int64"), np.ones((1, 2), "uint32"), [[1.5, 2]]):
        with pytest.raises(TypeError, match="but the map holds int32"):
            table.insert(keys)
    with pytest.raises(OverflowError):
        table.erase([[2**32 + 1, 2]])
    with pytest.raises(ValueError, match=r"shape \[2\], but expected \[N, 2\]"):
        table.erase([1, 2])
    with pytest.raises(ValueError, match="but the limit is"):
        table.insert(pumice.broadcast_to(table.items()[0], (1 << 30, 2)))
    assert table.items()[0].numpy().tolist() == [[1, 2]]
