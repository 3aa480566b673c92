
#include <pumice/hash_map.hpp>

#include <utility>

#include <pumice/interrupt.hpp>
#include <pumice/ops.hpp>

#include "core/jobs/primitives.hpp"
#include "core/layout.hpp"
#include "core/mutex.hpp"
#include "core/op_stream.hpp"
#include "kernels/tensor/hash_job.hpp"

namespace pumice {
namespace {

using namespace detail;

constexpr int most_columns = 256;
constexpr std::int64_t most_keys = (std::int64_t{1} << 30) - 1;

KeyWords words_of(const Tensor& keys) {
  return {static_cast<std::uint32_t*>(keys.data()),
          static_cast<int>(keys.shape(1) * itemsize(keys.dtype()) / 4)};
}

/// An empty RowTable that owns its slots.
struct OwnedTable {
  OwnedTable(std::int64_t rows, const Stream& stream)
      : table(RowTable::sized_for(rows)),
        slots(filled_bytes({table.capacity()}, DType::uint32, stream, 0xff)) {
    table.slots = slots.data<std::uint32_t>();
  }

  RowTable table;
  Tensor slots;
};

/// A KeyStore's memory.
struct Arrays {
  Arrays(std::int64_t capacity, std::int64_t columns, DType dtype, const Stream& stream)
      : table(capacity, stream),
        keys(empty({capacity, columns}, dtype, stream.device())),
        states(empty({capacity}, DType::int32, stream.device())),
        free_rows(empty({capacity}, DType::int32, stream.device())) {}

  std::int64_t capacity() const { return states.size(); }
  KeyStore store() const {
    return {table.table, words_of(keys), states.data<std::int32_t>(),
            free_rows.data<std::int32_t>()};
  }

  OwnedTable table;
  Tensor keys;
  Tensor states;
  Tensor free_rows;
};

Shape with_rows(std::int64_t rows, const Shape& row_shape) {
  Shape shape{rows};
  for (const std::int64_t size : row_shape) shape.push_back(size);
  return shape;
}

Shape row_shape_of(const Tensor& values) {
  return {values.shape().begin() + 1, values.shape().end()};
}

/// Turns flags into running counts, and waits for the total.
std::int32_t count_flags(const Stream& stream, const Tensor& flags) {
  submit(stream, PrefixSumJob{flags.data<std::int32_t>(), flags.size()});
  return select(flags, 0, -1).item<std::int32_t>();
}

}  // namespace

class HashMap::State {
 public:
  State(int columns, DType dtype, Device device)
      : columns(columns),
        dtype(dtype),
        device(device),
        arrays(0, columns, itemsize(dtype) < 4 ? DType::int32 : dtype, stream()) {}

  std::int64_t size() const { return row_limit - free_count; }
  const Stream& stream() const { return current_stream(device); }

  /// `keys`, checked, in the stored dtype and layout.
  Tensor batch_of(const char* op, const Tensor& keys) const {
    if (!is_integer(keys.dtype()) || promote_types(keys.dtype(), dtype) != dtype) {
      fail(ErrorKind::type, op, ": got ", keys.dtype(), " keys, but the map holds ", dtype,
           "; cast them if they fit");
    }
    if (keys.ndim() == 1 ? columns != 1 : keys.ndim() != 2 || keys.shape(1) != columns) {
      fail(ErrorKind::value, op, ": got keys of shape ", keys.shape(), ", but expected [N, ",
           columns, "]");
    }
    if (keys.shape(0) > most_keys) {
      fail(ErrorKind::value, op, ": got ", keys.shape(0), " keys, but the limit is ", most_keys);
    }
    op_stream(op, arrays.keys, arrays.states, arrays.free_rows, arrays.table.slots, keys);
    return reshape(keys.astype(arrays.keys.dtype()), {keys.shape(0), columns}).contiguous();
  }

  Tensor find(const Tensor& batch) const {
    Tensor rows = empty({batch.shape(0)}, DType::int32, device);
    run(rows.size(), FindKeys{arrays.store(), words_of(batch), rows.data<std::int32_t>()});
    return rows;
  }

  template <class Step>
  void run(std::int64_t count, const Step& step) const {
    if (count > 0) submit(stream(), HashJob{count, step});
  }

  /// Rebuilds the arrays if the rows would run out, or the table would be over half full. It is at
  /// most a quarter full afterwards, so that rebuilding takes constant time for each key added.
  void make_room(std::int64_t added) {
    const std::int64_t needed = size() + added;
    std::int64_t capacity = arrays.capacity();
    if (needed <= capacity && filled_slots + added <= arrays.table.table.capacity() / 2) return;
    if (needed > capacity) capacity = std::max(std::min(2 * capacity, most_keys), needed);
    rebuild(capacity);
  }

  void rebuild(std::int64_t capacity) {
    if (capacity > most_keys) {
      fail(ErrorKind::value, "HashMap: it would hold ", capacity, " keys, but the limit is ",
           most_keys);
    }
    const Arrays rebuilt(capacity, columns, arrays.keys.dtype(), stream());
    const auto carry = [](const Tensor& to, const Tensor& from, std::int64_t count) {
      slice(to, 0, 0, count).assign(slice(from, 0, 0, count));
    };
    carry(rebuilt.keys, arrays.keys, row_limit);
    carry(rebuilt.states, arrays.states, row_limit);
    carry(rebuilt.free_rows, arrays.free_rows, free_count);
    run(row_limit, LinkRows{rebuilt.store()});
    std::vector<Tensor> moved = values;
    for (Tensor& column : moved) {
      if (column.shape(0) == capacity) continue;
      const Tensor earlier = std::exchange(
          column, empty(with_rows(capacity, row_shape_of(column)), column.dtype(), device));
      carry(column, earlier, row_limit);
    }
    arrays = rebuilt;
    values = std::move(moved);
    filled_slots = size();
  }

  void check_values(const std::vector<Tensor>& given, std::int64_t count) const {
    constexpr const char* op = "HashMap.insert";
    if (given.size() != values.size()) {
      fail(ErrorKind::value, op, ": got ", given.size(), " tensors of values, but the map has ",
           values.size());
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      op_stream(op, values[i], given[i]);
      if (promote_types(given[i].dtype(), values[i].dtype()) != values[i].dtype()) {
        fail(ErrorKind::type, op, ": got ", given[i].dtype(), " values, but the map holds ",
             values[i].dtype(), "; cast them if they fit");
      }
      if (const Shape shape = with_rows(count, row_shape_of(values[i]));
          given[i].shape() != shape) {
        fail(ErrorKind::value, op, ": got values of shape ", given[i].shape(), ", but expected ",
             shape);
      }
    }
  }

  /// Without `given` values, new keys get zeros.
  Inserted insert(const Tensor& keys, const std::vector<Tensor>* given);

  Items items() const {
    const Tensor rows = nonzero(slice(arrays.states, 0, 0, row_limit) == KeyStore::in_use)[0];
    return {take(arrays.keys, rows, 0).astype(dtype), rows.astype(DType::int32),
            slice(arrays.free_rows, 0, 0, free_count).copy()};
  }

  std::vector<Tensor> values_in_use() const {
    std::vector<Tensor> views = values;
    for (Tensor& view : views) view = slice(view, 0, 0, row_limit);
    return views;
  }

  std::unique_lock<detail::Mutex> lock() {
    std::unique_lock held(mutex);
    if (is_half_changed) {
      fail(ErrorKind::value,
           "HashMap: a change to this map did not finish, because it failed or "
           "because the process forked meanwhile; make a new map");
    }
    return held;
  }

  /// For steps that leave the map sound only together.
  template <class Steps>
  void change(const Steps& steps) {
    const detail::Uninterrupted uninterrupted;
    is_half_changed = true;
    steps();
    is_half_changed = false;
  }

  const int columns;
  const DType dtype;
  const Device device;
  Mutex mutex;
  bool is_half_changed = false;
  Arrays arrays;
  std::vector<Tensor> values;  ///< Each has a row for each of the capacity.
  std::int32_t row_limit = 0;
  std::int32_t free_count = 0;
  std::int64_t filled_slots = 0;
};

HashMap::HashMap(int columns, DType dtype, Device device) : HashMap(columns, dtype, device, {}) {}

HashMap::HashMap(int columns, DType dtype, Device device, const std::vector<ValueType>& values) {
  if (columns < 1 || columns > most_columns) {
    fail(ErrorKind::value, "HashMap: got ", columns, " columns, but a key has 1 to ", most_columns);
  }
  if (!is_integer(dtype)) fail(ErrorKind::type, "HashMap: got ", dtype, ", but keys are integers");
  state_ = std::make_unique<State>(columns, dtype, device);
  for (const ValueType& type : values)
    state_->values.push_back(empty(with_rows(0, type.shape), type.dtype, device));
}

HashMap HashMap::from_items(const Items& items, const std::vector<Tensor>& values) {
  const auto require = [](bool holds, const char* expected) {
    if (!holds) fail(ErrorKind::value, "HashMap: these are not a map's items; expected ", expected);
  };
  const auto& [keys, rows, free_rows] = items;
  require(keys.ndim() == 2 && keys.shape(1) <= most_columns && rows.ndim() == 1 &&
              rows.size() == keys.shape(0) && free_rows.ndim() == 1 &&
              rows.dtype() == DType::int32 && free_rows.dtype() == DType::int32,
          "keys of [N, columns], an int32 row for each, and a list of free ones");
  const std::int64_t limit = rows.size() + free_rows.size();
  std::vector<ValueType> types;
  for (const Tensor& column : values) {
    require(column.ndim() > 0 && column.shape(0) == limit, "values for each row");
    types.push_back({column.dtype(), row_shape_of(column)});
  }
  const Device device = keys.device();
  const Tensor used = rows.to(device);
  const Tensor unused = free_rows.to(device);
  require(all(sort(concatenate({used, unused})) == arange(0, limit, 1, DType::int32, device))
              .item<bool>(),
          "each row once");

  HashMap result(static_cast<int>(keys.shape(1)), keys.dtype(), device, types);
  State& map = *result.state_;
  map.rebuild(limit);
  map.row_limit = static_cast<std::int32_t>(limit);
  map.free_count = static_cast<std::int32_t>(unused.size());
  map.filled_slots = map.size();
  assign_at(map.arrays.keys, {used}, keys);
  assign_at(map.arrays.states, {Slice{}}, 0);
  assign_at(map.arrays.states, {used}, KeyStore::in_use);
  slice(map.arrays.free_rows, 0, 0, map.free_count).assign(unused);
  for (std::size_t i = 0; i < values.size(); ++i) map.values[i].assign(values[i].to(device));
  // Linking many equal keys would take quadratic time, and inserting them does not.
  require(all(HashMap(map.columns, map.dtype, device).insert(keys).is_new).item<bool>(),
          "distinct keys");
  map.run(limit, LinkRows{map.arrays.store()});
  return result;
}

HashMap::~HashMap() = default;
HashMap::HashMap(HashMap&& other) noexcept = default;
HashMap& HashMap::operator=(HashMap&& other) noexcept = default;

int HashMap::columns() const { return state_->columns; }
DType HashMap::dtype() const { return state_->dtype; }
Device HashMap::device() const { return state_->device; }

std::int64_t HashMap::size() const {
  const auto lock = state_->lock();
  return state_->size();
}

std::int64_t HashMap::row_limit() const {
  const auto lock = state_->lock();
  return state_->row_limit;
}

std::int64_t HashMap::capacity() const {
  const auto lock = state_->lock();
  return state_->arrays.capacity();
}

void HashMap::reserve(std::int64_t keys) {
  const auto lock = state_->lock();
  if (keys < 0) fail(ErrorKind::value, "HashMap.reserve: got ", keys, " keys; expected 0 or more");
  if (keys > state_->arrays.capacity()) state_->rebuild(keys);
}

HashMap HashMap::to(Device device) const {
  const auto lock = state_->lock();
  Items items = state_->items();
  items.keys = items.keys.to(device);
  return from_items(items, state_->values_in_use());
}

std::vector<Tensor> HashMap::values() const {
  const auto lock = state_->lock();
  return state_->values_in_use();
}

HashMap::Inserted HashMap::insert(const Tensor& keys) { return state_->insert(keys, nullptr); }

HashMap::Inserted HashMap::insert_with_values(const Tensor& keys,
                                              const std::vector<Tensor>& values) {
  return state_->insert(keys, &values);
}

HashMap::Inserted HashMap::State::insert(const Tensor& keys, const std::vector<Tensor>* given) {
  const auto held = lock();
  const Tensor batch = batch_of("HashMap.insert", keys);
  if (given != nullptr) check_values(*given, batch.shape(0));
  const std::int64_t count = batch.shape(0);
  Inserted result{find(batch), empty({count}, DType::bool_, device)};
  if (count == 0) return result;
  auto* rows = result.rows.data<std::int32_t>();
  const Tensor counts = empty({count}, DType::int32, device);
  {
    const OwnedTable positions(count, stream());
    run(count, ListMissingKeys{positions.table, words_of(batch), rows});
    run(count, MarkFirstKeys{positions.table, words_of(batch), rows, result.is_new.data<bool>(),
                             counts.data<std::int32_t>()});
  }
  const std::int32_t added = count_flags(stream(), counts);
  if (added == 0) return result;

  const Tensor new_keys = values.empty() ? Tensor() : nonzero(result.is_new)[0];
  make_room(added);
  change([&] {
    run(count, AddKeys{arrays.store(), words_of(batch), rows, counts.data<std::int32_t>(),
                       free_count, row_limit});
    const std::int32_t reused = std::min(added, free_count);
    free_count -= reused;
    row_limit += added - reused;
    filled_slots += added;
    if (values.empty()) return;
    const Tensor new_rows = take(result.rows, new_keys, 0);
    for (std::size_t i = 0; i < values.size(); ++i) {
      assign_at(
          values[i], {new_rows},
          given != nullptr ? take((*given)[i], new_keys, 0) : zeros({}, values[i].dtype(), device));
    }
  });
  return result;
}

Tensor HashMap::find(const Tensor& keys) const {
  const auto lock = state_->lock();
  return state_->find(state_->batch_of("HashMap.find", keys));
}

Tensor HashMap::erase(const Tensor& keys) {
  State& map = *state_;
  const auto lock = map.lock();
  Tensor found = map.find(map.batch_of("HashMap.erase", keys));
  if (found.size() == 0) return found;
  const auto* rows = found.data<std::int32_t>();
  const Tensor counts = empty({found.size()}, DType::int32, map.device);
  map.change([&] {
    map.run(found.size(), ReleaseRows{map.arrays.store(), rows});
    map.run(found.size(), MarkReleasers{map.arrays.store(), rows, counts.data<std::int32_t>()});
    const std::int32_t released = count_flags(map.stream(), counts);
    map.run(found.size(),
            ListFreeRows{map.arrays.store(), rows, counts.data<std::int32_t>(), map.free_count});
    map.free_count += released;
  });
  return found;
}

HashMap::Items HashMap::items() const {
  const auto lock = state_->lock();
  return state_->items();
}

}  // namespace pumice
