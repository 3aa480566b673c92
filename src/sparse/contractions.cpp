#include "sparse/contractions.hpp"

#include "core/backend.hpp"
#include "core/fail.hpp"
#include "sparse/maps/map_tables.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

std::vector<ConvVariant> variants_for(const Stream& stream, ConvProblem& problem) {
  auto variants = backend_of(stream).conv_variants(stream.device().index(), problem);
  if (!variants.empty() || itemsize(problem.dtype) != 2) return variants;
  problem.dtype = DType::float32;
  return variants_for(stream, problem);
}

std::vector<std::string> kernel_names(Contraction contraction, Device device, DType dtype,
                                      bool allow_tf32) {
  ConvProblem problem{contraction, dtype, allow_tf32, false, 1, 1, 1, 1};
  std::vector<std::string> names;
  for (const ConvVariant& variant : variants_for(current_stream(device), problem)) {
    names.emplace_back(variant.name);
  }
  return names;
}

}  // namespace

void expect_convolutions(const Stream& stream, std::span<const sparse::KernelMap* const> maps) {
  constexpr std::string_view op = "conv";
  ConvProblem any{Contraction::conv, DType::float32, false, false, 1, 1, 1, 1};
  if (maps.size() < 2 || !choose_variant(op, stream, any, {}).wants_sorted_tiles) return;
  MapTables::swap_together(stream, maps);
  std::vector<TapTable*> tables;
  for (const sparse::KernelMap* map : maps) tables.push_back(&MapTables::forward(op, stream, *map));
  TapTable::sort_together(stream, tables);
}

void check_operand(std::string_view op, const char* name, const Tensor& operand, std::int64_t rows,
                   int channels, const PackedFilters& filter, const TapTable* table) {
  if (operand.dtype() != filter.dtype) {
    fail(ErrorKind::type, op, ": got ", operand.dtype(), " ", name, " and ", filter.dtype,
         " weights; convert one of them");
  }
  if (operand.ndim() != 2 || operand.shape()[1] != channels) {
    fail(ErrorKind::value, op, ": got ", name, " of shape ", operand.shape(), " for weights ",
         filter.weights.shape(), "; expected [rows, ", channels, "]");
  }
  if (const int taps = table != nullptr ? table->taps : 1; filter.taps != taps) {
    fail(ErrorKind::value, op, ": the weights ", filter.weights.shape(), " have ", filter.taps,
         " taps; expected ", taps);
  }
  check_features(op, name, operand, rows);
}

ConvVariant choose_variant(std::string_view op, const Stream& stream, ConvProblem& problem,
                           const std::string& name) {
  for (const ConvVariant& variant : variants_for(stream, problem)) {
    if (name.empty() || name == variant.name) return variant;
  }
  fail(ErrorKind::value, op, ": ", stream.device(), " has no kernel ",
       name.empty() ? "" : "'" + name + "' ", "for ", problem.dtype);
}

std::vector<std::string> conv_kernels(Device device, DType dtype, bool allow_tf32) {
  return kernel_names(Contraction::conv, device, dtype, allow_tf32);
}

std::vector<std::string> filter_gradient_kernels(Device device, DType dtype, bool allow_tf32) {
  return kernel_names(Contraction::filter_gradient, device, dtype, allow_tf32);
}

}  // namespace pumice::detail
