#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/sparse/point_sampling.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/points/job.hpp"
#include "sparse/points/arguments.hpp"
#include "sparse/points/reduction.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

/// The largest whose cube has under 2^31 cells.
constexpr std::int64_t max_resolution = 1290;

/// Checked indices and weights, as kernels read them.
template <int Taps>
class Stencils {
 public:
  /// `dtype` is that of the values.
  Stencils(const Stream& stream, const Tensor& indices, const Tensor& weights, std::int64_t sources,
           DType dtype)
      : stream_(stream),
        indices_(indices.astype(DType::int32).contiguous()),
        weights_(weights.astype(sum_dtype(dtype)).contiguous()),
        sources_(sources) {}

  Tensor interpolate(const Tensor& values) const {
    const Tensor from = values.astype(weights_.dtype()).contiguous();
    const Tensor out = empty({batches(), from.shape(1), points()}, from.dtype(), from.device());
    visit_one_of<float, double>(from.dtype(), [&]<class Real>() {
      const Stencil<Real, Taps> own = stencil<Real>(from.shape(1));
      const Spans spans = spans_for(stream_, points());
      run_point_kernel(stream_, batches() * own.channels.per_row * spans.per_row,
                       spans.width * own.channels.width * Taps * 2,
                       Interpolate<Real, Taps>{own, spans, from.data<Real>(), out.data<Real>()});
    });
    return out.astype(values.dtype());
  }

  Tensor spread(const Tensor& gradient) const {
    const Tensor from = gradient.astype(weights_.dtype()).contiguous();
    const Tensor out = zeros({batches(), from.shape(1), sources_}, from.dtype(), from.device());
    visit_one_of<float, double>(from.dtype(), [&]<class Real>() {
      const Stencil<Real, Taps> own = stencil<Real>(from.shape(1));
      const std::int64_t spans = batches() * own.channels.per_row;
      if (from.size() == 0) return;
      if (!is_gpu(stream_)) {
        return run_point_kernel(
            stream_, spans, points() * own.channels.width * Taps * 2,
            ScatterToSources<Real, Taps>{own, from.data<Real>(), out.data<Real>()});
      }
      const Segments edges = edges_by_source();
      run_point_kernel(stream_, spans * sources_, 100,
                       GatherAtSources<Real, Taps>{own, edges.order.data<std::int32_t>(),
                                                   edges.splits.data<std::int64_t>(),
                                                   from.data<Real>(), out.data<Real>()});
    });
    return out.astype(gradient.dtype());
  }

 private:
  std::int64_t batches() const { return indices_.shape(0); }
  std::int64_t points() const { return indices_.shape(Taps == 3 ? 1 : 2); }

  template <class Real>
  Stencil<Real, Taps> stencil(std::int64_t channels) const {
    return {indices_.data<std::int32_t>(), weights_.data<Real>(), points(), sources_,
            Spans(channels, Stencil<Real, Taps>::lanes)};
  }

  Segments edges_by_source() const {
    const std::int64_t count = batches() * sources_;
    const Tensor firsts = arange(0, count, sources_, DType::int32, stream_.device());
    const Tensor sources = add(indices_, reshape(firsts, {batches(), 1, 1}));
    return group_by_index(stream_, reshape(sources, {sources.size()}), count);
  }

  const Stream& stream_;
  Tensor indices_;
  Tensor weights_;
  std::int64_t sources_;
};

/// `shape` is what the indices and the weights must have.
void check_stencils(std::string_view op, const Tensor& indices, const Tensor& weights,
                    const Shape& shape, std::string_view axes, std::int64_t sources) {
  check_shape(op, "indices", indices, shape, axes);
  check_floats(op, "weights", weights, indices.shape(), axes);
  check_count(op, "the number of sources", sources);
  check_count(op, "the number of sources in all batches", shape[0] * sources);
  check_count(op, "the number of indices", indices.size());
  check_indices(op, indices, 0, sources);
}

std::int64_t cells_of_cube(std::string_view op, std::int64_t resolution) {
  if (resolution < 1 || resolution > max_resolution) {
    fail(ErrorKind::value, op, ": the resolution is ", resolution, "; expected 1 to ",
         max_resolution);
  }
  return resolution * resolution * resolution;
}

void check_channels_first(std::string_view op, const char* name, const Tensor& tensor) {
  check_floats(op, name, tensor, {any_size, any_size, any_size}, "[batches, channels, points]");
}

}  // namespace

Tensor three_interpolate(const Tensor& values, const Tensor& indices, const Tensor& weights) {
  constexpr std::string_view op = "three_interpolate";
  const Stream& stream = op_stream(op, values, indices, weights);
  check_channels_first(op, "values", values);
  check_stencils(op, indices, weights, {values.shape(0), any_size, 3}, "[batches, points, 3]",
                 values.shape(2));
  return Stencils<3>(stream, indices, weights, values.shape(2), values.dtype()).interpolate(values);
}

Tensor three_interpolate_grad(const Tensor& gradient, const Tensor& indices, const Tensor& weights,
                              std::int64_t sources) {
  constexpr std::string_view op = "three_interpolate_grad";
  const Stream& stream = op_stream(op, gradient, indices, weights);
  check_channels_first(op, "a gradient", gradient);
  check_stencils(op, indices, weights, {gradient.shape(0), gradient.shape(2), 3},
                 "[batches, points, 3]", sources);
  return Stencils<3>(stream, indices, weights, sources, gradient.dtype()).spread(gradient);
}

Devoxelized trilinear_devoxelize(const Tensor& coordinates, const Tensor& grid) {
  constexpr std::string_view op = "trilinear_devoxelize";
  const Stream& stream = op_stream(op, coordinates, grid);
  const std::int64_t side = grid.ndim() == 5 ? grid.shape(2) : any_size;
  check_floats(op, "a grid", grid, {any_size, any_size, side, side, side},
               "[batches, channels, r, r, r]");
  check_floats(op, "coordinates", coordinates, {grid.shape(0), 3, any_size},
               "[batches, 3, points]");
  const std::int64_t cells = cells_of_cube(op, side);
  const Tensor places = coordinates.astype(sum_dtype(grid.dtype())).contiguous();
  const Shape shape{grid.shape(0), 8, places.shape(2)};
  const Tensor indices = empty(shape, DType::int32, stream.device());
  const Tensor weights = empty(shape, places.dtype(), stream.device());
  visit_one_of<float, double>(places.dtype(), [&]<class Real>() {
    run_point_kernel(
        stream, shape[0] * shape[2], 80,
        FindCorners<Real>{places.data<Real>(), shape[2], static_cast<std::int32_t>(side),
                          indices.data<std::int32_t>(), weights.data<Real>()});
  });
  return {Stencils<8>(stream, indices, weights, cells, grid.dtype()).interpolate(grid), indices,
          weights};
}

Tensor trilinear_devoxelize_grad(const Tensor& gradient, const Tensor& indices,
                                 const Tensor& weights, std::int64_t resolution) {
  constexpr std::string_view op = "trilinear_devoxelize_grad";
  const Stream& stream = op_stream(op, gradient, indices, weights);
  check_channels_first(op, "a gradient", gradient);
  const std::int64_t cells = cells_of_cube(op, resolution);
  check_stencils(op, indices, weights, {gradient.shape(0), 8, gradient.shape(2)},
                 "[batches, 8, points]", cells);
  return reshape(Stencils<8>(stream, indices, weights, cells, gradient.dtype()).spread(gradient),
                 {gradient.shape(0), gradient.shape(1), resolution, resolution, resolution});
}

}  // namespace pumice::sparse
