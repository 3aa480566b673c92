#pragma once

#include <cstdint>

#include <pumice/export.hpp>

namespace pumice::detail {

/// A [rows, channels] array whose rows may have gaps between them.
template <class T>
struct RowArray {
  T* values;
  std::int64_t stride;

  PUMICE_HD T* operator[](std::int64_t row) const { return values + row * stride; }
};

}  // namespace pumice::detail
