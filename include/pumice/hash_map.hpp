#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <pumice/tensor.hpp>

namespace pumice {

/// Maps keys of 1 to 256 integers to row numbers, on one device, and may keep values in those rows.
/// A key keeps its row until it is erased. The rows depend only on the calls made, so they are the
/// same on every run and device.
///
/// A batch of keys is [N, columns], or [N] for one column, in any integer dtype that the map's own
/// holds without loss. Rows are int32. Any thread may call a map, and the calls take turns.
class PUMICE_API HashMap {
 public:
  struct Inserted {
    Tensor rows;
    Tensor is_new;  ///< True for the first appearance of each key that the map lacked.
  };
  struct Items {
    Tensor keys;       ///< [size, columns].
    Tensor rows;       ///< Ascending.
    Tensor free_rows;  ///< The other rows below `row_limit()`, in the order of their erasure.
  };
  /// One of the values that each key has.
  struct ValueType {
    DType dtype;
    Shape shape{};
  };

  explicit HashMap(int columns, DType dtype = DType::int64, Device device = {});
  HashMap(int columns, DType dtype, Device device, const std::vector<ValueType>& values);
  /// A copy of the map that gave these `items()` and `values()`, on the device of the keys. Waits.
  static HashMap from_items(const Items& items, const std::vector<Tensor>& values = {});
  ~HashMap();
  /// A map that was moved from may only be assigned to or destroyed.
  HashMap(HashMap&& other) noexcept;
  HashMap& operator=(HashMap&& other) noexcept;

  int columns() const;
  DType dtype() const;
  Device device() const;
  /// The number of keys.
  std::int64_t size() const;
  /// Every row is below this. It is the largest size so far.
  std::int64_t row_limit() const;
  /// The keys that it has room for.
  std::int64_t capacity() const;
  /// Makes room for so many keys in all. It never shrinks.
  void reserve(std::int64_t keys);
  /// A copy with the same rows, on any device. Waits for the stream.
  HashMap to(Device device) const;

  /// Each key's row. New keys, in order of first appearance, take the erased rows, latest first,
  /// and then rows from `row_limit()` up. Waits for the stream. An error changes nothing.
  /// The values of new keys are zeros.
  Inserted insert(const Tensor& keys);
  /// The same, with [N, shape...] for each value type. A key that the map has keeps its values.
  Inserted insert_with_values(const Tensor& keys, const std::vector<Tensor>& values);
  /// For each value type, a writable view of [row_limit(), shape...]. It follows the map until the
  /// capacity grows.
  std::vector<Tensor> values() const;
  /// Each key's row, or -1.
  Tensor find(const Tensor& keys) const;
  /// The row that each key had, or -1. Waits for the stream.
  Tensor erase(const Tensor& keys);
  /// Waits for the stream.
  Items items() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pumice
