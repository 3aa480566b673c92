#include <pumice/sparse/conv.hpp>

#include <pumice/views.hpp>

#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "sparse/map_tables.hpp"
#include "sparse/packed_filters.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

using sparse::ConvOptions;
using sparse::KernelMap;

void check_operand(std::string_view op, const char* name, const std::optional<Tensor>& tensor,
                   const Shape& shape, std::optional<DType> dtype) {
  if (!tensor) return;
  if (tensor->shape() != shape) {
    fail(ErrorKind::value, op, ": ", name, " has the shape ", tensor->shape(), "; expected ",
         shape);
  }
  if (dtype ? tensor->dtype() != *dtype : !is_floating(tensor->dtype())) {
    fail(ErrorKind::type, op, ": ", name, " is ", tensor->dtype(), "; expected ",
         dtype ? dtype_name(*dtype) : "floats");
  }
}

ConvProblem checked_problem(std::string_view op, const Tensor& features, const Tensor& weights,
                            const KernelMap* map, const ConvOptions& options) {
  const DType dtype = features.dtype();
  const Shape& filter = weights.shape();
  if (dtype != weights.dtype()) {
    fail(ErrorKind::type, op, ": got ", dtype, " features and ", weights.dtype(),
         " weights; convert one with astype()");
  }
  if (features.ndim() != 2 || features.shape()[1] != filter[1]) {
    fail(ErrorKind::value, op, ": got features of shape ", features.shape(), " for weights ",
         filter, "; expected [rows, ", filter[1], "]");
  }
  if (const int taps = map != nullptr ? map->taps() : 1; filter[0] != taps) {
    fail(ErrorKind::value, op, ": the weights ", filter, " have ", filter[0], " taps; expected ",
         taps);
  }
  if (map != nullptr && map->inputs().device() != features.device()) {
    fail(ErrorKind::value, op, ": got features on ", features.device(), " and a map on ",
         map->inputs().device());
  }
  if (map != nullptr && map->inputs().rows() != features.shape()[0]) {
    fail(ErrorKind::value, op, ": got ", features.shape()[0], " rows of features for a map with ",
         map->inputs().rows(), " inputs");
  }
  const Shape out{map != nullptr ? map->outputs().rows() : features.shape()[0], filter[2]};
  if (out[0] > std::numeric_limits<std::int32_t>::max()) {
    fail(ErrorKind::value, op, ": got ", out[0], " rows; the limit is 2147483647");
  }
  check_operand(op, "scale", options.scale, {filter[2]}, std::nullopt);
  check_operand(op, "bias", options.bias, {filter[2]}, std::nullopt);
  check_operand(op, "residual", options.residual, out, dtype);
  check_operand(op, "out", options.out, out, dtype);
  if (options.out && !options.out->is_writable()) fail(ErrorKind::value, op, ": out is read-only");
  return {dtype,
          options.allow_tf32,
          static_cast<int>(filter[0]),
          static_cast<int>(filter[1]),
          static_cast<int>(filter[2]),
          out[0]};
}

/// Widens `problem` to float32 on a device that has no kernel for its 16-bit dtype.
std::vector<ConvVariant> variants_for(const Stream& stream, ConvProblem& problem) {
  auto variants = backend_of(stream).conv_variants(stream.device().index(), problem);
  if (!variants.empty() || itemsize(problem.dtype) != 2) return variants;
  problem.dtype = DType::float32;
  return variants_for(stream, problem);
}

ConvVariant choose_variant(std::string_view op, const Stream& stream, ConvProblem& problem,
                           const std::string& name) {
  for (const ConvVariant& variant : variants_for(stream, problem)) {
    if (name.empty() || name == variant.name) return variant;
  }
  fail(ErrorKind::value, op, ": ", stream.device(), " has no kernel ",
       name.empty() ? "" : "'" + name + "' ", "for ", problem.dtype);
}

/// Pads with zero channels, if need be, so that every row is whole vectors of `multiple` elements.
Tensor in_whole_vectors(const Tensor& features, int multiple) {
  const std::int64_t channels = features.shape()[1];
  const auto address = reinterpret_cast<std::uintptr_t>(features.data());
  if (has_dense_rows(features) && channels % multiple == 0 &&
      features.strides()[0] % multiple == 0 &&
      address % (multiple * itemsize(features.dtype())) == 0) {
    return features;
  }
  if (channels % multiple == 0) return features.copy();
  Tensor padded = zeros({features.shape()[0], round_up(channels, multiple)}, features.dtype(),
                        features.device());
  slice(padded, 1, 0, channels).assign(features);
  return padded;
}

/// Like may_overlap, but sees that two column slices of one matrix share nothing.
bool may_share_elements(const Tensor& a, const Tensor& b) {
  if (!may_overlap(a, b)) return false;
  const std::int64_t stride = a.strides()[0];
  if (stride <= 0 || stride != b.strides()[0]) return true;
  const std::int64_t apart =
      (static_cast<const char*>(b.data()) - static_cast<const char*>(a.data())) /
      itemsize(a.dtype());
  const std::int64_t column = apart - floor_div(apart, stride) * stride;
  return column < a.shape()[1] || column + b.shape()[1] > stride;
}

struct Operands {
  Tensor features;
  Tensor scale;
  Tensor bias;
  Tensor residual;

  bool allow_writing(const Tensor& out) const {
    const bool is_residual = out.data() == residual.data() && out.strides() == residual.strides();
    return out.dtype() == features.dtype() && has_dense_rows(out) && !may_overlap(out, scale) &&
           !may_overlap(out, bias) && !may_share_elements(out, features) &&
           (is_residual || !may_share_elements(out, residual));
  }
};

Operands prepare(const Tensor& features, const ConvOptions& options, DType dtype, int multiple) {
  const DType wide = dtype == DType::float64 ? dtype : DType::float32;
  Operands operands;
  operands.features = in_whole_vectors(features.astype(dtype), multiple);
  if (options.scale) operands.scale = options.scale->astype(wide).contiguous();
  if (options.bias) operands.bias = options.bias->astype(wide).contiguous();
  if (options.residual) operands.residual = with_dense_rows(options.residual->astype(dtype));
  return operands;
}

Tensor convolve(std::string_view op, const Tensor& features, const sparse::Filter& filter,
                const KernelMap* map, const ConvOptions& options) {
  const Stream& stream = op_stream(op, features, filter.weights(), options.scale, options.bias,
                                   options.residual, options.out);
  ConvJob job{};
  job.problem = checked_problem(op, features, filter.weights(), map, options);
  job.variant = choose_variant(op, stream, job.problem, options.kernel);
  const DType dtype = job.problem.dtype;
  const Operands operands = prepare(features, options, dtype, job.variant.filter.in_multiple);
  const bool in_place = options.out && operands.allow_writing(*options.out);
  const Tensor out =
      in_place ? *options.out
               : empty({job.problem.rows, job.problem.out_channels}, dtype, features.device());
  if (job.problem.rows > 0) {
    job.problem.in_channels = static_cast<int>(operands.features.shape()[1]);
    job.features = operands.features.data();
    job.feature_stride = operands.features.strides()[0];
    job.out = out.data();
    job.out_stride = out.strides()[0];
    job.filter = PackedFilters::of(filter).packed(stream, job.variant.filter, dtype).data();
    if (map != nullptr && job.variant.wants_sorted_tiles) {
      job.tiles = MapTables::sorted_tiles(stream, *map);
    } else if (map != nullptr) {
      job.table = MapTables::table(stream, *map).data<std::int32_t>();
    }
    job.scale = operands.scale.data();
    job.bias = operands.bias.data();
    job.residual = operands.residual.data();
    job.residual_stride = operands.residual.strides()[0];
    job.relu = options.relu;
    submit(stream, job);
  }
  if (!options.out) return out.astype(features.dtype());
  if (!in_place) options.out->assign(out);
  return *options.out;
}

}  // namespace
}  // namespace pumice::detail

namespace pumice::sparse {

Tensor conv(const Tensor& features, const Filter& filter, const KernelMap& map,
            const ConvOptions& options) {
  return detail::convolve("conv", features, filter, &map, options);
}

Tensor linear(const Tensor& features, const Filter& filter, const ConvOptions& options) {
  return detail::convolve("linear", features, filter, nullptr, options);
}

std::vector<std::string> conv_kernels(Device device, DType dtype, bool allow_tf32) {
  detail::ConvProblem problem{dtype, allow_tf32, 1, 1, 1, 1};
  std::vector<std::string> names;
  for (const auto& variant : detail::variants_for(current_stream(device), problem)) {
    names.emplace_back(variant.name);
  }
  return names;
}

}  // namespace pumice::sparse
