#include "sparse/points/arguments.hpp"

#include <algorithm>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/reductions.hpp>

#include "core/op_stream.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/checked_list.hpp"

namespace pumice::detail {
namespace {

/// For splits on the host. It has no branch, and so takes a fraction of the time to find a fault.
bool spans_rows(const Tensor& splits, std::int64_t rows) {
  const std::int64_t* values = splits.data<std::int64_t>();
  const std::int64_t last = splits.size() - 1;
  std::uint64_t signs = 0;
  for (std::int64_t i = 0; i < last; ++i) {
    const auto next = static_cast<std::uint64_t>(values[i + 1]);
    signs |= next | (next - static_cast<std::uint64_t>(values[i]));
  }
  return values[0] == 0 && values[last] == rows && signs >> 63 == 0;
}

}  // namespace

void check_shape(std::string_view op, const char* name, const Tensor& tensor, const Shape& expected,
                 std::string_view axes) {
  const auto matches = [](std::int64_t size, std::int64_t wanted) {
    return wanted == any_size || size == wanted;
  };
  if (!std::ranges::equal(tensor.shape(), expected, matches)) {
    std::string sizes;
    for (const std::int64_t size : expected) {
      sizes += join_text(sizes.empty() ? "" : ", ", size == any_size ? "any" : join_text(size));
    }
    fail(ErrorKind::value, op, ": got ", name, " of shape ", tensor.shape(), "; expected ", axes,
         ", here [", sizes, "]");
  }
  for (const std::int64_t size : tensor.shape()) check_count(op, "an axis's size", size);
}

void check_floats(std::string_view op, const char* name, const Tensor& tensor,
                  const Shape& expected, std::string_view axes) {
  if (!is_floating(tensor.dtype())) {
    fail(ErrorKind::type, op, ": got ", tensor.dtype(), " ", name, "; expected floats");
  }
  check_shape(op, name, tensor, expected, axes);
}

void check_reals(std::string_view op, const char* name, const Tensor& tensor, const Shape& expected,
                 std::string_view axes) {
  if (tensor.dtype() != DType::float32 && tensor.dtype() != DType::float64) {
    fail(ErrorKind::type, op, ": got ", tensor.dtype(), " ", name, "; expected float32 or float64");
  }
  check_shape(op, name, tensor, expected, axes);
}

void check_count(std::string_view op, const char* name, std::int64_t count) {
  if (count < 0 || count > max_rows) {
    fail(ErrorKind::value, op, ": ", name, " is ", count, "; expected 0 to ", max_rows);
  }
}

void check_indices(std::string_view op, const Tensor& indices, std::int64_t lowest,
                   std::int64_t end) {
  if (!is_integer(indices.dtype())) {
    fail(ErrorKind::type, op, ": got ", indices.dtype(), " indices; expected integers");
  }
  if (indices.size() == 0) return;
  const Tensor extremes = stack({min(indices), max(indices)}).to(Device());
  for (const double index : extremes.to_vector<double>()) {
    if (index >= static_cast<double>(lowest) && index < static_cast<double>(end)) continue;
    fail(ErrorKind::index, op, ": got the index ", convert<std::int64_t>(index), "; expected from ",
         lowest, " to below ", end);
  }
}

Tensor checked_row_splits(std::string_view op, const Stream& stream, const Tensor& row_splits,
                          std::int64_t rows) {
  const Stream& own = current_stream(row_splits.device());
  const Tensor splits = split_list(op, "row_splits", own, row_splits);
  if (own.device().is_host() && spans_rows(splits, rows)) return splits.to(stream.device());
  const DeviceFindings findings(own);
  std::uint32_t* fault = &findings.words()->bad_split;
  for_each_item(own, splits.size(),
                CheckSplits{splits.data<std::int64_t>(), 0, splits.size() - 1, rows, fault, fault});
  if (const std::uint32_t bad = findings.read(own).bad_split; bad != ListFindings::none) {
    fail(ErrorKind::value, op, ": row split ", bad, " is ", splits.to_vector<std::int64_t>()[bad],
         "; splits must start at 0, never decrease, and end at ", rows);
  }
  return splits.to(stream.device());
}

}  // namespace pumice::detail
