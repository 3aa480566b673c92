#include <pumice/dtype.hpp>

#include <array>
#include <ostream>

#include "core/fail.hpp"

namespace pumice {
namespace {

constexpr std::array<std::string_view, 13> names{
    "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
    "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};

}  // namespace

std::string_view dtype_name(DType dtype) { return names.at(static_cast<std::size_t>(dtype)); }

DType detail::parse_dtype(std::string_view name) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<DType>(i);
  }
  if (name == "fp16") return DType::float16;
  if (name == "bf16") return DType::bfloat16;
  if (name == "fp32") return DType::float32;
  if (name == "fp64") return DType::float64;
  detail::fail(ErrorKind::type, "unknown dtype '", name,
               "'; expected bool, int8 to int64, uint8 to uint64, float16, bfloat16, float32 or "
               "float64");
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << dtype_name(dtype); }

}  // namespace pumice
