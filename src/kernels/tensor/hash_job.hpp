#pragma once

// The steps of HashMap. Each runs once for each key of a batch, unless it says otherwise.

#include <cstdint>
#include <variant>

#include "kernels/row_table.hpp"

namespace pumice::detail {

/// Dense keys as 32-bit words, so that one kernel serves every dtype.
struct KeyWords {
  std::uint32_t* words;
  int width;

  PUMICE_HD std::uint32_t* operator[](std::int64_t i) const { return words + i * width; }

  PUMICE_HD std::uint64_t hash(std::int64_t i) const {
    std::uint64_t mixed = 0;
    for (int word = 0; word < width; ++word) {
      mixed = (mixed ^ (mixed >> 29) ^ (*this)[i][word]) * 0xd6e8feb86659fd93ULL;
    }
    return mixed;
  }

  PUMICE_HD bool holds(std::int64_t i, const std::uint32_t* key) const {
    for (int word = 0; word < width; ++word) {
      if ((*this)[i][word] != key[word]) return false;
    }
    return true;
  }
};

/// An erased key's slot stays in the table until the next rebuild. It can do no harm: a lookup
/// accepts a row only if that row is in use and holds the key.
struct KeyStore {
  static constexpr std::int32_t in_use = 0x7fffffff;

  RowTable table;
  KeyWords keys;
  /// `in_use`, or else the position, in its batch, of the key that erased the row.
  std::int32_t* states;
  std::int32_t* free_rows;

  PUMICE_HD void link(std::int32_t row) const {
    table.insert(keys.hash(row), row, [](std::int32_t /*other*/) { return false; });
  }
};

struct FindKeys {
  KeyStore store;
  KeyWords batch;
  std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t i) const {
    rows[i] = store.table.find(batch.hash(i), [&](std::int32_t row) {
      return store.keys.holds(row, batch[i]) && store.states[row] == KeyStore::in_use;
    });
  }
};

/// Enters the keys that have no row into a table of positions in the batch.
struct ListMissingKeys {
  RowTable positions;
  KeyWords batch;
  const std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (rows[i] >= 0) return;
    positions.insert(batch.hash(i), static_cast<std::int32_t>(i),
                     [&](std::int32_t other) { return batch.holds(other, batch[i]); });
  }
};

/// Replaces a missing key's row with the complement of the position where it first appears.
struct MarkFirstKeys {
  RowTable positions;
  KeyWords batch;
  std::int32_t* rows;
  bool* is_new;
  std::int32_t* counts;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (rows[i] < 0) {
      rows[i] = ~positions.find(batch.hash(i),
                                [&](std::int32_t other) { return batch.holds(other, batch[i]); });
    }
    is_new[i] = ~rows[i] == i;
    counts[i] = is_new[i] ? 1 : 0;
  }
};

struct AddKeys {
  KeyStore store;
  KeyWords batch;
  std::int32_t* rows;
  const std::int32_t* counts;  ///< Of new keys, up to and including each position.
  std::int32_t free_count;
  std::int32_t row_limit;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (rows[i] >= 0) return;
    const std::int32_t first = ~rows[i];
    const std::int32_t unused = free_count - counts[first];
    const std::int32_t row = unused >= 0 ? store.free_rows[unused] : row_limit - unused - 1;
    rows[i] = row;
    if (first != i) return;
    for (int word = 0; word < batch.width; ++word) store.keys[row][word] = batch[i][word];
    store.states[row] = KeyStore::in_use;
    store.link(row);
  }
};

/// Runs once for each row, to fill a new table.
struct LinkRows {
  KeyStore store;

  PUMICE_HD void operator()(std::int64_t row) const {
    if (store.states[row] == KeyStore::in_use) store.link(static_cast<std::int32_t>(row));
  }
};

struct ReleaseRows {
  KeyStore store;
  const std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (rows[i] >= 0) kernel::atomic_min(store.states + rows[i], static_cast<std::int32_t>(i));
  }
};

struct MarkReleasers {
  KeyStore store;
  const std::int32_t* rows;
  std::int32_t* counts;

  PUMICE_HD void operator()(std::int64_t i) const {
    counts[i] = rows[i] >= 0 && store.states[rows[i]] == i ? 1 : 0;
  }
};

struct ListFreeRows {
  KeyStore store;
  const std::int32_t* rows;
  const std::int32_t* counts;  ///< Of released rows, up to and including each position.
  std::int32_t free_count;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (rows[i] >= 0 && store.states[rows[i]] == i) {
      store.free_rows[free_count + counts[i] - 1] = rows[i];
    }
  }
};

struct HashJob {
  std::int64_t count;
  std::variant<FindKeys, ListMissingKeys, MarkFirstKeys, AddKeys, LinkRows, ReleaseRows,
               MarkReleasers, ListFreeRows>
      step;
};

}  // namespace pumice::detail
