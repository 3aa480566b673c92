#include <mutex>

#include <pumice/hash_map.hpp>
#include <pumice/ops.hpp>

#include "core/jobs/primitives.hpp"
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
        slots(empty({table.capacity()}, DType::uint32, stream.device())) {
    table.slots = slots.data<std::uint32_t>();
    backend_of(stream).fill_bytes(stream, table.slots, 0xff, slots.size() * sizeof(std::uint32_t));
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
        stored_dtype_(itemsize(dtype) < 4 ? DType::int32 : dtype),
        arrays_(0, columns, stored_dtype_, current_stream(device)) {}

  const int columns;
  const DType dtype;
  const Device device;
  std::mutex mutex;

  std::int64_t size() const { return row_limit_ - free_count_; }
  std::int64_t row_limit() const { return row_limit_; }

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
    op_stream(op, arrays_.keys, arrays_.states, arrays_.free_rows, arrays_.table.slots, keys);
    return reshape(keys.astype(stored_dtype_), {keys.shape(0), columns}).contiguous();
  }

  Tensor find(const Tensor& batch) const {
    Tensor rows = empty({batch.shape(0)}, DType::int32, device);
    run(rows.size(), FindKeys{arrays_.store(), words_of(batch), rows.data<std::int32_t>()});
    return rows;
  }

  Inserted insert(const Tensor& batch) {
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

    make_room(added);
    run(count, AddKeys{arrays_.store(), words_of(batch), rows, counts.data<std::int32_t>(),
                       free_count_, row_limit_});
    const std::int32_t reused = std::min(added, free_count_);
    free_count_ -= reused;
    row_limit_ += added - reused;
    filled_slots_ += added;
    return result;
  }

  Tensor erase(const Tensor& batch) {
    Tensor found = find(batch);
    if (found.size() == 0) return found;
    const auto* rows = found.data<std::int32_t>();
    const Tensor counts = empty({found.size()}, DType::int32, device);
    run(found.size(), ReleaseRows{arrays_.store(), rows});
    run(found.size(), MarkReleasers{arrays_.store(), rows, counts.data<std::int32_t>()});
    const std::int32_t released = count_flags(stream(), counts);
    run(found.size(),
        ListFreeRows{arrays_.store(), rows, counts.data<std::int32_t>(), free_count_});
    free_count_ += released;
    return found;
  }

  Items items() const {
    const Tensor rows = nonzero(slice(arrays_.states, 0, 0, row_limit_) == KeyStore::in_use)[0];
    return {take(arrays_.keys, rows, 0).astype(dtype), rows.astype(DType::int32),
            slice(arrays_.free_rows, 0, 0, free_count_).copy()};
  }

 private:
  const Stream& stream() const { return current_stream(device); }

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
    std::int64_t capacity = arrays_.capacity();
    if (needed <= capacity && filled_slots_ + added <= arrays_.table.table.capacity() / 2) return;
    if (needed > capacity) capacity = std::clamp(2 * capacity, needed, most_keys);

    const Arrays rebuilt(capacity, columns, stored_dtype_, stream());
    const auto carry = [](const Tensor& to, const Tensor& from, std::int64_t count) {
      slice(to, 0, 0, count).assign(slice(from, 0, 0, count));
    };
    carry(rebuilt.keys, arrays_.keys, row_limit_);
    carry(rebuilt.states, arrays_.states, row_limit_);
    carry(rebuilt.free_rows, arrays_.free_rows, free_count_);
    run(row_limit_, LinkRows{rebuilt.store()});
    arrays_ = rebuilt;
    filled_slots_ = size();
  }

  DType stored_dtype_;
  Arrays arrays_;
  std::int32_t row_limit_ = 0;
  std::int32_t free_count_ = 0;
  std::int64_t filled_slots_ = 0;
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
  const std::lock_guard lock(state_->mutex);
  return state_->size();
}

std::int64_t HashMap::row_limit() const {
  const std::lock_guard lock(state_->mutex);
  return state_->row_limit();
}

HashMap::Inserted HashMap::insert(const Tensor& keys) {
  const std::lock_guard lock(state_->mutex);
  return state_->insert(state_->batch_of("HashMap.insert", keys));
}

Tensor HashMap::find(const Tensor& keys) const {
  const std::lock_guard lock(state_->mutex);
  return state_->find(state_->batch_of("HashMap.find", keys));
}

Tensor HashMap::erase(const Tensor& keys) {
  const std::lock_guard lock(state_->mutex);
  return state_->erase(state_->batch_of("HashMap.erase", keys));
}

HashMap::Items HashMap::items() const {
  const std::lock_guard lock(state_->mutex);
  return state_->items();
}

}  // namespace pumice
