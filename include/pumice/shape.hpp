#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>

#include <pumice/export.hpp>

namespace pumice {

inline constexpr int max_dims = 8;

/// One integer for each axis of a tensor, stored inline. More than `max_dims` is an error.
class PUMICE_API Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> values) : Shape(values.begin(), values.end()) {}
  template <class Iterator>
    requires requires(Iterator it) { *it; }
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<std::int64_t>(*first));
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t& operator[](int axis) { return values_[axis]; }
  std::int64_t operator[](int axis) const { return values_[axis]; }
  std::int64_t back() const { return values_[size_ - 1]; }
  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return values_.data() + size_; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }

  void push_back(std::int64_t value) {
    if (size_ == max_dims) fail_too_many_axes();
    values_[size_++] = value;
  }
  void insert(int axis, std::int64_t value);
  void erase(int axis);

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.size_ != b.size_) return false;
    for (int axis = 0; axis < a.size_; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void fail_too_many_axes();

  std::array<std::int64_t, max_dims> values_{};
  int size_ = 0;
};

/// Steps along each axis, in elements. They may be zero or negative.
using Strides = Shape;

/// Prints as `[5, 3]`.
PUMICE_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace pumice
