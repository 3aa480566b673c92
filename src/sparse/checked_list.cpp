#include "sparse/checked_list.hpp"

#include "core/op_stream.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

/// Checks `count` factors and converts them to a dtype that FactorArray reads. Empty if absent.
Tensor factor_list(std::string_view op, const char* name, const Stream& stream, const Tensor& given,
                   std::int64_t count, DType weight_dtype) {
  if (given.size() == 0) return {};
  use_on(op, stream, given);
  check_tensor(op, name, given, {count}, is_floating(given.dtype()) ? given.dtype() : weight_dtype);
  return (sum_dtype(given.dtype()) == weight_dtype ? given : given.astype(weight_dtype))
      .contiguous();
}

}  // namespace

Tensor integer_list(std::string_view op, const char* name, const Stream& stream,
                    const Tensor& given) {
  use_on(op, stream, given);
  const DType dtype = given.dtype();
  if (!is_integer(dtype))
    fail(ErrorKind::type, op, ": ", name, " is ", dtype, "; expected integers");
  if (given.ndim() != 1 || given.size() > max_rows) {
    fail(ErrorKind::value, op, ": ", name, " has the shape ", given.shape(),
         "; expected one axis of up to ", max_rows);
  }
  const bool is_read = dtype == DType::uint8 || dtype == DType::int16 || dtype == DType::int32;
  return (is_read ? given : given.astype(DType::int64)).contiguous();
}

Tensor split_list(std::string_view op, const char* name, const Stream& stream,
                  const Tensor& given) {
  if (given.size() == 0) {
    fail(ErrorKind::value, op, ": ", name, " is empty; even a list of no rows has the split 0");
  }
  return integer_list(op, name, stream, given).astype(DType::int64);
}

void raise_findings(std::string_view op, const ListFindings& found, const char* outcome) {
  constexpr std::uint32_t none = ListFindings::none;
  if (found.bad_split != none) {
    fail(ErrorKind::value, op, ": row split ", found.bad_split,
         " is out of place; splits must start at 0, never decrease, and end at the number of edges",
         outcome);
  }
  if (found.bad_input_split != none) {
    fail(ErrorKind::value, op, ": the inputs' row split ", found.bad_input_split,
         " is out of place; splits must start at 0 and never decrease", outcome);
  }
  if (found.bad_index != none) {
    fail(ErrorKind::index, op, ": the index of edge ", found.bad_index,
         " is out of range; it must be from 0 to below the number of inputs", outcome);
  }
  if (found.bad_tap != none) {
    fail(ErrorKind::index, op, ": the kernel index of edge ", found.bad_tap,
         " is out of range; it must be from 0 to below the number of taps", outcome);
  }
}

CheckedList::CheckedList(std::string_view op, const Stream& stream, const Tensor& features,
                         const sparse::Neighbors& neighbors, std::optional<std::int64_t> taps,
                         const Weighting& weighting)
    : weight_dtype_(sum_dtype(features.dtype())), weighting_(weighting) {
  use_on(op, stream, features);
  check_features(op, "features", features, -1);
  edges.sources = features.shape()[0];
  edges.index = integer_list(op, "the neighbours' index", stream, neighbors.index);
  edges.splits = split_list(op, "the row splits", stream, neighbors.row_splits);
  if (taps) {
    if (*taps < 1 || *taps > max_taps) {
      fail(ErrorKind::value, op, ": got ", *taps, " taps; expected 1 to ", max_taps);
    }
    edges.window.axis[0].size = static_cast<std::int32_t>(*taps);
    edges.tap = integer_list(op, "the kernel index", stream, neighbors.kernel_index);
    check_tensor(op, "the kernel index", edges.tap, edges.index.shape(), edges.tap.dtype());
  }

  const auto checked = [&](const char* name, const Tensor& given, std::int64_t count) {
    return factor_list(op, name, stream, given, count, weight_dtype_);
  };
  of_edge_ = checked("the neighbours' importance", neighbors.importance, edges.index.size());
  weighting_.of_input = checked("the inputs' importance", weighting.of_input, edges.sources);
  weighting_.of_output = checked("the outputs' importance", weighting.of_output, edges.rows());
  weighting_.input_sums = weighting_.input_splits = Tensor();
  if (weighting.normalize_inputs && weighting.input_sums.size() > 0) {
    weighting_.input_sums = checked("the importance sum", weighting.input_sums, edges.sources);
  } else if (weighting.normalize_inputs && edges.sources > 0) {
    constexpr const char* name = "the inputs' row splits";
    weighting_.input_splits = split_list(op, name, stream, weighting.input_splits);
    check_tensor(op, name, weighting_.input_splits, {edges.sources + 1}, DType::int64);
  }
}

ListRows CheckedList::check_splits(const Stream& stream, std::int64_t begin, std::int64_t end,
                                   ListFindings* findings, const DeviceFindings& own) const {
  std::uint32_t* refused = &own.words()->bad_split;
  for_each_item(stream, end - begin + 1,
                CheckSplits{edges.splits.data<std::int64_t>(), begin, edges.rows(),
                            edges.index.size(), &findings->bad_split, refused});
  const Tensor& input_splits = weighting_.input_splits;
  for_each_item(stream, input_splits.size(),
                CheckSplits{static_cast<const std::int64_t*>(input_splits.data()), 0, edges.sources,
                            -1, &findings->bad_input_split, refused});
  return edges.from_row(begin, refused);
}

LinkedRows CheckedList::link(const Stream& stream, std::int64_t begin, std::int64_t end,
                             ListFindings* findings) const {
  // `findings` may hold an earlier call's faults, so this call's bad splits get a word of their
  // own.
  const DeviceFindings own(stream);
  const ListRows rows = check_splits(stream, begin, end, findings, own);
  LinkedRows linked = link_rows(stream, rows, end - begin, edges.index.size(), findings);
  const bool is_weighted =
      weighting_.normalize_outputs || weighting_.normalize_inputs ||
      of_edge_.size() + weighting_.of_input.size() + weighting_.of_output.size() > 0;
  if (!is_weighted) return linked;
  linked.weights = empty({edges.index.size()}, weight_dtype_, stream.device());
  visit_one_of<float, double>(weight_dtype_, [&]<class Sum>() {
    for_each_item(stream, end - begin,
                  WeighEdges<Sum>{rows, factors<Sum>(), linked.weights.data<Sum>()});
  });
  return linked;
}

}  // namespace pumice::detail
