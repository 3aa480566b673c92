#include <pumice/dtype.hpp>

#include <ostream>

#include "core/fail.hpp"

namespace pumice {

std::string_view dtype_name(DType dtype) { return detail::dtype_traits(dtype).name; }

void detail::refuse_dtype(DType dtype) {
  fail(ErrorKind::type, "got ", dtype, ", for which this op has no kernel; convert with astype()");
}

DType detail::parse_dtype(std::string_view name) {
  for (int i = 0; i < dtype_count; ++i) {
    if (dtype_name(static_cast<DType>(i)) == name) return static_cast<DType>(i);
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
