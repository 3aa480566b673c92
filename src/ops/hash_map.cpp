
#include <pumice/hash_map.hpp>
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

constexpr int most_columns = 4;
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
    if (needed > most_keys) {
      fail(ErrorKind::value, "HashMap.insert: the map would hold ", needed,
           " keys, but the limit is ", most_keys);
    }
    std::int64_t capacity = arrays.capacity();
    if (needed <= capacity && filled_slots + added <= arrays.table.table.capacity() / 2) return;
    if (needed > capacity) capacity = std::clamp(2 * capacity, needed, most_keys);

    const Arrays rebuilt(capacity, columns, arrays.keys.dtype(), stream());
    const auto carry = [](const Tensor& to, const Tensor& from, std::int64_t count) {
      slice(to, 0, 0, count).assign(slice(from, 0, 0, count));
    };
    carry(rebuilt.keys, arrays.keys, row_limit);
    carry(rebuilt.states, arrays.states, row_limit);
    carry(rebuilt.free_rows, arrays.free_rows, free_count);
    run(row_limit, LinkRows{rebuilt.store()});
    arrays = rebuilt;
    filled_slots = size();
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
  std::int32_t row_limit = 0;
  std::int32_t free_count = 0;
  std::int64_t filled_slots = 0;
};

HashMap::HashMap(int columns, DType dtype, Device device) {
  if (columns < 1 || columns > most_columns) {
    fail(ErrorKind::value, "HashMap: got ", columns, " columns, but a key has 1 to ", most_columns);
  }
  if (!is_integer(dtype)) fail(ErrorKind::type, "HashMap: got ", dtype, ", but keys are integers");
  state_ = std::make_unique<State>(columns, dtype, device);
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

HashMap::Inserted HashMap::insert(const Tensor& keys) {
  State& map = *state_;
  const auto lock = map.lock();
  const Tensor batch = map.batch_of("HashMap.insert", keys);
  const std::int64_t count = batch.shape(0);
  Inserted result{map.find(batch), empty({count}, DType::bool_, map.device)};
  if (count == 0) return result;
  auto* rows = result.rows.data<std::int32_t>();
  const Tensor counts = empty({count}, DType::int32, map.device);
  {
    const OwnedTable positions(count, map.stream());
    map.run(count, ListMissingKeys{positions.table, words_of(batch), rows});
    map.run(count, MarkFirstKeys{positions.table, words_of(batch), rows, result.is_new.data<bool>(),
                                 counts.data<std::int32_t>()});
  }
  const std::int32_t added = count_flags(map.stream(), counts);
  if (added == 0) return result;

  map.make_room(added);
  map.change([&] {
    map.run(count, AddKeys{map.arrays.store(), words_of(batch), rows, counts.data<std::int32_t>(),
                           map.free_count, map.row_limit});
    const std::int32_t reused = std::min(added, map.free_count);
    map.free_count -= reused;
    map.row_limit += added - reused;
    map.filled_slots += added;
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
  State& map = *state_;
  const auto lock = map.lock();
  const Tensor rows = nonzero(slice(map.arrays.states, 0, 0, map.row_limit) == KeyStore::in_use)[0];
  return {take(map.arrays.keys, rows, 0).astype(map.dtype), rows.astype(DType::int32),
          slice(map.arrays.free_rows, 0, 0, map.free_count).copy()};
}

}  // namespace pumice
