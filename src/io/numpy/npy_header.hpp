#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/tensor.hpp>

#include "io/records.hpp"

namespace pumice::detail {

inline constexpr std::size_t longest_npy_name = 1024;

/// One value in a record. Nested fields and sub-arrays are flattened, to names such as `normal_0`.
struct NpyMember {
  /// Empty in a plain array.
  std::string name;
  /// NumPy's code, such as `<f4`.
  std::string code;
  /// Unset for what no DType holds: text, dates, complex numbers.
  std::optional<StoredType> type;
  std::int64_t offset = 0;
};

struct NpyLayout {
  Shape shape;
  bool is_fortran_order = false;
  bool is_structured = false;
  /// A plain array has one.
  std::vector<NpyMember> members;
  std::int64_t record_bytes = 0;
  std::int64_t records = 0;
  /// The rest of the file, which holds every record.
  std::string_view data;
};

NpyLayout parse_npy_header(std::string_view bytes);

/// Needs only the file's first `npy_front_bytes`, and does not check that `data` holds the records.
NpyLayout parse_npy_front(std::string_view bytes);

/// How far a header goes, as its first 12 bytes say, or 12 if that is no valid length.
std::size_t npy_front_bytes(std::string_view start);

/// A whole header for a row-major array. `description` is the Python literal of its dtype.
std::string npy_header(std::string_view description, const Shape& shape);

/// NumPy has no bfloat16.
inline Tensor in_numpy_dtype(const Tensor& values) {
  return values.dtype() == DType::bfloat16 ? values.astype(DType::float32) : values;
}

/// The Python literal of any dtype but bfloat16, such as `'<f4'`.
std::string npy_description(DType dtype);

/// A Python string literal in ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string python_string(std::string_view text);

/// Reads the array of a whole .npy file. The result may have any strides.
Tensor parse_npy_array(std::string_view bytes);

}  // namespace pumice::detail
