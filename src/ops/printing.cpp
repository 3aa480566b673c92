#include <pumice/ops/printing.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ostream>
#include <string>
#include <vector>

#include <pumice/ops/creation.hpp>
#include <pumice/views.hpp>

#include "core/elements.hpp"

namespace pumice {
namespace {

constexpr std::int64_t most_shown_in_full = 1000;
constexpr std::int64_t shown_at_each_end = 3;
constexpr std::size_t line_width = 80;

/// The fewest digits that read back as the same element.
template <class T>
std::string element_text(T element) {
  std::array<char, 32> text{};
  char* const last = text.data() + text.size();
  if constexpr (std::is_same_v<T, bool>) {
    return element ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(element);
  } else {
    detail::Computed<T> value = element;
    if (std::isnan(value)) return "nan";
    for (int digits = 1; detail::is_half<T>; ++digits) {
      const char* end = std::to_chars(text.data(), last, static_cast<double>(element),
                                      std::chars_format::general, digits)
                            .ptr;
      std::from_chars(text.data(), end, value);
      if (detail::to_bits(static_cast<T>(value)) == detail::to_bits(element)) break;
    }
    const bool is_plain = value == 0 || (std::fabs(value) >= 1e-4F && std::fabs(value) < 1e16F);
    const auto format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
    const std::string shortest(text.data(), std::to_chars(text.data(), last, value, format).ptr);
    return is_plain && shortest.find('.') == std::string::npos ? shortest + ".0" : shortest;
  }
}

/// Only what is printed leaves the device.
Tensor ends_of(Tensor a) {
  for (int axis = 0; axis < a.ndim(); ++axis) {
    if (a.shape()[axis] <= 2 * shown_at_each_end) continue;
    a = concatenate({slice(a, axis, {}, shown_at_each_end), slice(a, axis, -shown_at_each_end, {})},
                    axis);
  }
  return a;
}

class Printer {
 public:
  explicit Printer(const Tensor& a) : full_shape_(a.shape()) {
    const Tensor shown = (a.size() > most_shown_in_full ? ends_of(a) : a).to(Device()).contiguous();
    shape_ = shown.shape();
    visit_dtype(a.dtype(), [&]<class T>() {
      for (std::int64_t i = 0; i < shown.size(); ++i)
        texts_.push_back(element_text(shown.data<T>()[i]));
    });
    for (const std::string& text : texts_) width_ = std::max(width_, text.size());
  }

  void print(std::string& out, int axis) {
    if (axis == shape_.size()) {
      const std::string& text = texts_[next_++];
      out.append(width_ - text.size(), ' ').append(text);
      return;
    }
    out += '[';
    for (std::int64_t i = 0; i < shape_[axis]; ++i) {
      if (i > 0) separate(out, axis);
      if (i == shown_at_each_end && shape_[axis] < full_shape_[axis]) separate(out += "...", axis);
      print(out, axis + 1);
    }
    out += ']';
  }

 private:
  void separate(std::string& out, int axis) const {
    const std::size_t column = out.size() - (out.rfind('\n') + 1);
    const int breaks = std::max(shape_.size() - 1 - axis, column + width_ + 3 > line_width ? 1 : 0);
    out.append(",").append(breaks, '\n').append(breaks > 0 ? axis + 1 : 1, ' ');
  }

  Shape full_shape_;
  Shape shape_;
  std::vector<std::string> texts_;
  std::size_t width_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& a) {
  if (a.size() == 0) return out << "[]";
  std::string text;
  Printer(a).print(text, 0);
  return out << text;
}

}  // namespace pumice
