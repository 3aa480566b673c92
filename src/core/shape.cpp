#include <pumice/shape.hpp>

#include <algorithm>
#include <ostream>

#include "core/fail.hpp"

namespace pumice {

void Shape::insert(int axis, std::int64_t value) {
  push_back(value);
  std::rotate(begin() + axis, end() - 1, end());
}

void Shape::erase(int axis) {
  std::rotate(begin() + axis, begin() + axis + 1, end());
  --size_;
}

void Shape::fail_too_many_axes() {
  detail::fail(ErrorKind::value, "a tensor can have at most ", max_dims, " axes");
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (int axis = 0; axis < shape.size(); ++axis) out << (axis > 0 ? ", " : "") << shape[axis];
  return out << ']';
}

}  // namespace pumice
