#include <pumice/sparse/neighbors.hpp>

#include <cstring>

#include <pumice/ops/matmul.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "core/stream_words.hpp"
#include "kernels/geometry/job.hpp"
#include "kernels/rows/job.hpp"
#include "ops/broadcasting.hpp"
#include "sparse/checked_list.hpp"
#include "sparse/contractions.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

Filter flattened(std::string_view op, const Tensor& filters) {
  if (!is_floating(filters.dtype())) {
    fail(ErrorKind::type, op, ": got ", filters.dtype(), " filters; expected floats");
  }
  if (filters.ndim() < 2 || filters.size() == 0) {
    fail(ErrorKind::value, op, ": got filters of shape ", filters.shape(),
         "; expected [..., in, out], with no empty axis");
  }
  return reshape(filters, {-1, filters.shape(-2), filters.shape(-1)});
}

/// `features` has dense rows, and `columns` is contiguous.
void write_columns(const Stream& stream, const TapRows& taps, std::int64_t first_output,
                   const Tensor& features, const Tensor& columns) {
  const std::int64_t channels = features.shape()[1];
  const std::int64_t rows = columns.shape()[0] * taps.taps;
  visit_float(features.dtype(), [&]<class T>() {
    constexpr int batch = FillColumns<T>::batch;
    for_each_row(stream, ceil_div(rows, batch), channels, batch,
                 FillColumns<T>{taps,
                                Divisor(taps.taps),
                                first_output,
                                row_array<const T>(features),
                                {columns.data<T>(), channels},
                                rows});
  });
}

/// A list and its operands, all checked, for one of the three passes.
class ListConv {
 public:
  ListConv(std::string_view op, const Tensor& filters, const Tensor& features,
           const Neighbors& neighbors, const Weighting& weighting, const ListOptions& options)
      : op_(op),
        stream_(op_stream(op, features, filters)),
        filters_(filters),
        features_(features),
        options_(options),
        filter_(flattened(op, filters)),
        list_(op, stream_, features, neighbors, packed().taps, weighting) {
    const DeviceFindings findings(stream_);
    linked_ = list_.link(stream_, 0, list_.edges.rows(), findings.words());
    const ListFindings found = findings.read(stream_);
    raise_findings(op, found);
    if (linked_.weights.size() == 0 && found.repeated_tap == ListFindings::none) {
      // No chain is needed, and a table of plain input rows suits the fastest kernels.
      for_each_item(stream_, linked_.entries.size(),
                    UnlinkEntries{linked_.entries.data<std::int32_t>(),
                                  static_cast<const EdgeLink*>(linked_.links.data())});
      linked_.links = {};
    }
    table_.emplace(stream_, linked_.entries, list_.edges.sources, list_.edges.window, linked_.links,
                   linked_.weights);
    check_operand(op, "features", features, -1, packed().in_channels, packed(), &*table_);
  }

  Tensor forward() { return contract(features_, {}, *table_); }

  Tensor feature_gradient(const Tensor& gradient) {
    check_gradient(gradient);
    return contract(gradient, {.transposed = true},
                    *link_inverted(stream_, list_.edges, linked_.weights));
  }

  Tensor filter_gradient(const Tensor& gradient) {
    check_gradient(gradient);
    if (options_.method == ListMethod::fused) {
      return reshape(detail::filter_gradient(op_, stream_, features_, gradient, packed(), &*table_,
                                             {.allow_tf32 = options_.allow_tf32}),
                     filters_.shape());
    }
    // Widened, so that the chunks add up in float32.
    const DType wide = sum_dtype(features_.dtype());
    const Tensor sums =
        zeros({table_->taps * features_.shape()[1], gradient.shape()[1]}, wide, stream_.device());
    for_each_chunk(features_.astype(wide), *table_,
                   [&](const Tensor& columns, std::int64_t begin, std::int64_t end) {
                     addmm(sums, transpose(columns), slice(gradient, 0, begin, end).astype(wide), 1,
                           1, sums, {options_.allow_tf32});
                   });
    return reshape(sums.astype(features_.dtype()), filters_.shape());
  }

 private:
  PackedFilters& packed() const { return PackedFilters::of(filter_); }

  void check_gradient(const Tensor& gradient) {
    use_on(op_, stream_, gradient);
    check_operand(op_, "gradient", gradient, table_->rows, packed().out_channels, packed(),
                  &*table_);
  }

  Tensor contract(const Tensor& rows, const FilterUse& use, TapTable& table) const {
    if (options_.method == ListMethod::fused) {
      return convolve(op_, stream_, rows, packed(), use, &table,
                      {.allow_tf32 = options_.allow_tf32});
    }
    const Tensor weights =
        use.transposed ? transpose(filter_.weights(), {0, 2, 1}) : filter_.weights();
    const Tensor matrix = reshape(weights, {-1, weights.shape()[2]});
    Tensor out = empty({table.rows, weights.shape()[2]}, rows.dtype(), stream_.device());
    for_each_chunk(rows, table, [&](const Tensor& columns, std::int64_t begin, std::int64_t end) {
      matmul(columns, matrix, slice(out, 0, begin, end), {options_.allow_tf32});
    });
    return out;
  }

  /// The im2col method: gathers the columns of as many outputs as fit the memory budget, and calls
  /// `use(columns, begin, end)` for each such run.
  template <class Use>
  void for_each_chunk(const Tensor& features, TapTable& table, const Use& use) const {
    constexpr std::int64_t megabyte = 1 << 20;
    const std::int64_t megabytes = options_.max_temp_mem_mb;
    const std::int64_t width = table.taps * features.shape()[1];
    const std::int64_t row_bytes = width * itemsize(features.dtype());
    const std::int64_t fitting =
        std::clamp<std::int64_t>(megabytes, 0, max_rows) * megabyte / row_bytes;
    if (fitting < 1) {
      fail(ErrorKind::value, op_, ": max_temp_mem_MB is ", megabytes,
           "; one output's columns need ", ceil_div(row_bytes, megabyte));
    }
    const Tensor dense = with_dense_rows(features);
    const Tensor buffer =
        empty({std::min(fitting, table.rows), width}, features.dtype(), stream_.device());
    for (std::int64_t begin = 0; begin < table.rows; begin += fitting) {
      const Tensor columns = slice(buffer, 0, 0, table.rows - begin);
      write_columns(stream_, table.tap_rows(stream_), begin, dense, columns);
      use(columns, begin, begin + columns.shape()[0]);
    }
  }

  std::string_view op_;
  const Stream& stream_;
  const Tensor& filters_;
  const Tensor& features_;
  const ListOptions& options_;
  Filter filter_;
  CheckedList list_;
  LinkedRows linked_;
  std::optional<TapTable> table_;
};

void raise_fill_faults(const FaultWords& words) {
  ListFindings found{};
  std::memcpy(&found, words.data(), sizeof(found));
  raise_findings("an earlier fill_column or fill_column_transpose", found,
                 "; that part was left out");
}

Event fill(std::string_view op, const Tensor& columns, const Tensor& features,
           const Neighbors& neighbors, std::int64_t taps, std::int64_t begin, std::int64_t end,
           const Weighting& weighting, const Stream& stream, std::span<const Event> after) {
  const StreamScope scope(stream);
  for (const Event& event : after) stream.wait(event);
  const CheckedList list(op, stream, features, neighbors, taps, weighting);
  if (begin < 0 || begin > end || end > list.edges.rows()) {
    fail(ErrorKind::index, op, ": got the outputs from ", begin, " to ", end, "; the list has ",
         list.edges.rows());
  }
  use_on(op, stream, columns);
  check_tensor(op, "columns", columns, {end - begin, taps * features.shape()[1]}, features.dtype());
  check_writable(op, columns);
  if (!columns.is_contiguous() || may_overlap(columns, features)) {
    fail(ErrorKind::value, op, ": columns must be contiguous, and apart from the features");
  }
  static_assert(sizeof(ListFindings) <= sizeof(FaultWords));
  const auto linked =
      list.link(stream, begin, end, reinterpret_cast<ListFindings*>(fault_words(stream)));
  const EdgeChains chains{static_cast<const EdgeLink*>(linked.links.data()), linked.weights.data()};
  write_columns(stream, {map_table(linked.entries), static_cast<int>(taps), chains}, 0,
                with_dense_rows(features), columns);
  return check_faults_later(stream, raise_fill_faults);
}

}  // namespace

Tensor sparse_conv(const Tensor& filters, const Tensor& features, const Neighbors& neighbors,
                   const Gathering& weighting, const ListOptions& options) {
  return ListConv("sparse_conv", filters, features, neighbors, weighting, options).forward();
}

Tensor sparse_conv_backprop_filter(const Tensor& filters, const Tensor& features,
                                   const Tensor& gradient, const Neighbors& neighbors,
                                   const Gathering& weighting, const ListOptions& options) {
  return ListConv("sparse_conv_backprop_filter", filters, features, neighbors, weighting, options)
      .filter_gradient(gradient);
}

Tensor sparse_conv_backprop_features(const Tensor& filters, const Tensor& features,
                                     const Tensor& gradient, const Neighbors& neighbors,
                                     const Gathering& weighting, const ListOptions& options) {
  return ListConv("sparse_conv_backprop_features", filters, features, neighbors, weighting, options)
      .feature_gradient(gradient);
}

Tensor sparse_conv_transpose(const Tensor& filters, const Tensor& features,
                             const Neighbors& neighbors, const Scattering& weighting,
                             const ListOptions& options) {
  return ListConv("sparse_conv_transpose", filters, features, neighbors, weighting, options)
      .forward();
}

Tensor sparse_conv_transpose_backprop_filter(const Tensor& filters, const Tensor& features,
                                             const Tensor& gradient, const Neighbors& neighbors,
                                             const Scattering& weighting,
                                             const ListOptions& options) {
  return ListConv("sparse_conv_transpose_backprop_filter", filters, features, neighbors, weighting,
                  options)
      .filter_gradient(gradient);
}

Tensor sparse_conv_transpose_backprop_features(const Tensor& filters, const Tensor& features,
                                               const Tensor& gradient, const Neighbors& neighbors,
                                               const Scattering& weighting,
                                               const ListOptions& options) {
  return ListConv("sparse_conv_transpose_backprop_features", filters, features, neighbors,
                  weighting, options)
      .feature_gradient(gradient);
}

Event fill_column(const Tensor& columns, const Tensor& features, const Neighbors& neighbors,
                  std::int64_t taps, std::int64_t begin, std::int64_t end,
                  const Gathering& weighting, const Stream& stream, std::span<const Event> after) {
  return fill("fill_column", columns, features, neighbors, taps, begin, end, weighting, stream,
              after);
}

Event fill_column_transpose(const Tensor& columns, const Tensor& features,
                            const Neighbors& neighbors, std::int64_t taps, std::int64_t begin,
                            std::int64_t end, const Scattering& weighting, const Stream& stream,
                            std::span<const Event> after) {
  return fill("fill_column_transpose", columns, features, neighbors, taps, begin, end, weighting,
              stream, after);
}

InvertedNeighbors invert_neighbors_list(std::int64_t points, const Tensor& index,
                                        const Tensor& row_splits, const Tensor& attributes) {
  constexpr std::string_view op = "invert_neighbors_list";
  const Stream& stream = op_stream(op, index);
  if (points < 0 || points > max_rows) {
    fail(ErrorKind::value, op, ": got ", points, " points; expected 0 to ", max_rows);
  }
  const EdgeList list{integer_list(op, "the neighbours' index", stream, index),
                      {},
                      split_list(op, "the row splits", stream, row_splits),
                      points,
                      {}};
  if (attributes.size() > 0) use_on(op, stream, attributes);
  if (attributes.size() > 0 && (attributes.ndim() == 0 || attributes.shape(0) != index.size())) {
    fail(ErrorKind::value, op, ": got attributes of shape ", attributes.shape(), " for ",
         index.size(), " edges");
  }
  const DeviceFindings findings(stream);
  std::uint32_t* bad_split = &findings.words()->bad_split;
  for_each_item(stream, list.splits.size(),
                CheckSplits{list.splits.data<std::int64_t>(), 0, list.rows(), index.size(),
                            bad_split, bad_split});
  const Inversion inversion = invert(stream, list, findings.words());
  raise_findings(op, findings.read(stream));
  return {inversion.owners.astype(itemsize(index.dtype()) < 4 ? DType::int32 : index.dtype()),
          inversion.splits, in_order(attributes, inversion.order)};
}

}  // namespace pumice::sparse
