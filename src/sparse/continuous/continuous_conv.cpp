// Each pass mixes the inputs of a chunk of outputs by tap, and then multiplies. The CPU keeps only
// the taps that some edge reaches, and runs the contractions on a table of them. A chunk has too
// few rows to fill a GPU that way, so devices keep every tap and take a matrix product.

#include <pumice/sparse/continuous_conv.hpp>

#include <algorithm>

#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/matmul.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/continuous/job.hpp"
#include "sparse/continuous/placed_list.hpp"
#include "sparse/contractions.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

FilterSize checked_size(std::string_view op, const Tensor& filters) {
  if (!is_floating(filters.dtype())) {
    fail(ErrorKind::type, op, ": got ", filters.dtype(), " filters; expected floats");
  }
  const Shape& shape = filters.shape();
  if (shape.size() != 5 || filters.size() == 0 || shape[0] * shape[1] * shape[2] > max_taps ||
      std::max(shape[3], shape[4]) > max_channels) {
    fail(ErrorKind::value, op, ": got filters of shape ", shape,
         "; expected [z, y, x, in, out], with no empty axis, up to ", max_taps, " taps and up to ",
         max_channels, " channels");
  }
  return {static_cast<int>(shape[2]), static_cast<int>(shape[1]), static_cast<int>(shape[0])};
}

/// The mixed inputs of the outputs from `begin` up to `end`.
struct Chunk {
  std::int64_t begin;
  std::int64_t end;
  /// With a table, the rows that it names. Without, [outputs, taps * channels].
  Tensor mixed;
  TapTable* table;
};

/// A list and its operands, all checked, for one of the three passes.
class ContinuousConv {
 public:
  template <class Given>
  ContinuousConv(std::string_view op, const Tensor& filters, const Tensor& features,
                 const Neighbors& neighbors, const FilterPlacement& placement,
                 const Given& weighting, const ContinuousOptions& options)
      : op_(op),
        stream_(op_stream(op, features, filters)),
        filters_(filters),
        features_(features),
        options_(options),
        dtype_(sum_dtype(features.dtype())) {
    const FilterSize size = checked_size(op, filters);
    const CheckedList list(op, stream_, features, neighbors, std::nullopt, weighting);
    check_tensor(op, "features", features, {features.shape(0), filters.shape(3)}, filters.dtype());
    if (options.max_temp_mem_mb < 0) {
      fail(ErrorKind::value, op, ": max_temp_mem_MB is ", options.max_temp_mem_mb,
           "; expected 0 or more");
    }
    const Centres centres = std::is_same_v<Given, Scattering> ? Centres::inputs : Centres::outputs;
    list_ = place_edges(op, stream_, list, placement, centres, size, dtype_);
    weights_ = reshape(filters.astype(dtype_), {-1, filters.shape(3), filters.shape(4)});
  }

  Tensor forward() const { return contract(features_, weights_); }

  Tensor feature_gradient(const Tensor& gradient) {
    check_gradient(gradient);
    list_ = list_.inverted(stream_);
    return contract(gradient, transpose(weights_, {0, 2, 1}));
  }

  Tensor filter_gradient(const Tensor& gradient) const {
    check_gradient(gradient);
    const Filter filter(weights_);
    const Tensor sums = zeros(weights_.shape(), dtype_, stream_.device());
    const Tensor matrix = reshape(sums, {-1, sums.shape(2)});
    for_each_chunk(features_, [&](const Chunk& chunk) {
      const Tensor rows = slice(gradient, 0, chunk.begin, chunk.end).astype(dtype_);
      if (chunk.table == nullptr) {
        addmm(matrix, transpose(chunk.mixed), rows, 1, 1, matrix, {options_.allow_tf32});
        return;
      }
      const Tensor part = detail::filter_gradient(op_, stream_, chunk.mixed, rows,
                                                  PackedFilters::of(filter), chunk.table, {});
      add(sums, part, sums);
    });
    return reshape(sums.astype(filters_.dtype()), filters_.shape());
  }

 private:
  void check_gradient(const Tensor& gradient) const {
    use_on(op_, stream_, gradient);
    check_tensor(op_, "gradient", gradient, {list_.edges.rows(), filters_.shape(4)},
                 filters_.dtype());
  }

  bool uses_table() const { return stream_.device().is_host(); }

  /// `weights` is [taps, in, out].
  Tensor contract(const Tensor& features, const Tensor& weights) const {
    const Filter filter(weights);
    const Tensor matrix = uses_table() ? Tensor() : reshape(weights, {-1, weights.shape(2)});
    const Tensor out = empty({list_.edges.rows(), weights.shape(2)}, dtype_, stream_.device());
    for_each_chunk(features, [&](const Chunk& chunk) {
      const Tensor rows = slice(out, 0, chunk.begin, chunk.end);
      if (chunk.table == nullptr) {
        matmul(chunk.mixed, matrix, rows, {options_.allow_tf32});
      } else {
        convolve(op_, stream_, chunk.mixed, PackedFilters::of(filter), {}, chunk.table,
                 {.out = rows});
      }
    });
    return out.astype(features.dtype());
  }

  /// By the shapes alone, since it sets the order of the filter gradient's sums.
  std::int64_t outputs_per_chunk(std::int64_t channels) const {
    constexpr std::int64_t megabyte = 1 << 20;
    // More would gain nothing, and a table's entries must fit in int32.
    constexpr std::int64_t most_megabytes = 4096;
    const std::int64_t bytes =
        std::clamp<std::int64_t>(options_.max_temp_mem_mb, 1, most_megabytes) * megabyte;
    const std::int64_t of_table = uses_table() ? sizeof(std::int32_t) + sizeof(Pair) : 0;
    std::int64_t fitting = bytes / (list_.taps() * (channels * itemsize(dtype_) + of_table));
    // So that the CPU's mixed rows are still in cache when they are multiplied.
    constexpr std::int64_t most_table_rows = 8192;
    if (uses_table()) fitting = std::min(fitting, most_table_rows);
    // A table's taps then start an odd number of cache lines apart, and so share out the cache.
    constexpr std::int64_t line = 16;
    return fitting < line ? std::max<std::int64_t>(fitting, 1) : ((fitting / line - 1) | 1) * line;
  }

  template <class Use>
  void for_each_chunk(const Tensor& given, const Use& use) const {
    const Tensor wide = given.astype(dtype_);
    const Tensor features =
        uses_table() ? in_whole_vectors(wide, merged_channel_multiple) : with_dense_rows(wide);
    const std::int64_t outputs = list_.edges.rows();
    const std::int64_t step = std::min(outputs_per_chunk(features.shape(1)), outputs);
    const int taps = list_.taps();
    const Tensor buffer = empty({step * taps, features.shape(1)}, dtype_, stream_.device());
    for (std::int64_t begin = 0; begin < outputs; begin += step) {
      const std::int64_t count = std::min(step, outputs - begin);
      const Tensor mixed = slice(buffer, 0, 0, count * taps);
      if (!uses_table()) {
        mix(features, begin, count, mixed, {});
        use(Chunk{begin, begin + count, reshape(mixed, {count, -1}), nullptr});
        continue;
      }
      const Tensor entries = empty({taps, count}, DType::int32, stream_.device());
      mix(features, begin, count, mixed, map_table(entries));
      GridWindow window;
      window.axis[0].size = taps;
      TapTable table(stream_, entries, mixed.shape(0), window);
      use(Chunk{begin, begin + count, slice(mixed, 1, 0, given.shape(1)), &table});
    }
  }

  void mix(const Tensor& features, std::int64_t begin, std::int64_t count, const Tensor& mixed,
           const MapTable& table) const {
    visit_one_of<float, double>(dtype_, [&]<class T>() {
      run_continuous_kernel(
          stream_, count,
          MixEdges<T>{.splits = list_.edges.splits.data<std::int64_t>() + begin,
                      .sources = list_.edges.index.data<std::int32_t>(),
                      .places = static_cast<const Place<T>*>(list_.places.data()),
                      .place_order = static_cast<const std::int32_t*>(list_.place_order.data()),
                      .size = {list_.size[0], list_.size[1], list_.size[2]},
                      .is_on_taps = list_.is_on_taps,
                      .channels = static_cast<int>(features.shape(1)),
                      .features = row_array<const T>(features),
                      .mixed = row_array<T>(mixed),
                      .table = table});
    });
  }

  std::string_view op_;
  const Stream& stream_;
  const Tensor& filters_;
  const Tensor& features_;
  const ContinuousOptions& options_;
  DType dtype_;
  PlacedList list_{};
  Tensor weights_;
};

}  // namespace

Tensor continuous_conv(const Tensor& filters, const Tensor& features, const Neighbors& neighbors,
                       const FilterPlacement& placement, const Gathering& weighting,
                       const ContinuousOptions& options) {
  return ContinuousConv("continuous_conv", filters, features, neighbors, placement, weighting,
                        options)
      .forward();
}

Tensor continuous_conv_backprop_filter(const Tensor& filters, const Tensor& features,
                                       const Tensor& gradient, const Neighbors& neighbors,
                                       const FilterPlacement& placement, const Gathering& weighting,
                                       const ContinuousOptions& options) {
  return ContinuousConv("continuous_conv_backprop_filter", filters, features, neighbors, placement,
                        weighting, options)
      .filter_gradient(gradient);
}

Tensor continuous_conv_backprop_features(const Tensor& filters, const Tensor& features,
                                         const Tensor& gradient, const Neighbors& neighbors,
                                         const FilterPlacement& placement,
                                         const Gathering& weighting,
                                         const ContinuousOptions& options) {
  return ContinuousConv("continuous_conv_backprop_features", filters, features, neighbors,
                        placement, weighting, options)
      .feature_gradient(gradient);
}

Tensor continuous_conv_transpose(const Tensor& filters, const Tensor& features,
                                 const Neighbors& neighbors, const FilterPlacement& placement,
                                 const Scattering& weighting, const ContinuousOptions& options) {
  return ContinuousConv("continuous_conv_transpose", filters, features, neighbors, placement,
                        weighting, options)
      .forward();
}

Tensor continuous_conv_transpose_backprop_filter(const Tensor& filters, const Tensor& features,
                                                 const Tensor& gradient, const Neighbors& neighbors,
                                                 const FilterPlacement& placement,
                                                 const Scattering& weighting,
                                                 const ContinuousOptions& options) {
  return ContinuousConv("continuous_conv_transpose_backprop_filter", filters, features, neighbors,
                        placement, weighting, options)
      .filter_gradient(gradient);
}

Tensor continuous_conv_transpose_backprop_features(const Tensor& filters, const Tensor& features,
                                                   const Tensor& gradient,
                                                   const Neighbors& neighbors,
                                                   const FilterPlacement& placement,
                                                   const Scattering& weighting,
                                                   const ContinuousOptions& options) {
  return ContinuousConv("continuous_conv_transpose_backprop_features", filters, features, neighbors,
                        placement, weighting, options)
      .feature_gradient(gradient);
}

}  // namespace pumice::sparse
