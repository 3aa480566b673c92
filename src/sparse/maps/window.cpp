#include "sparse/maps/window.hpp"

#include "core/fail.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

// With max_taps, keeps a window's span inside int32.
constexpr int max_step = 1 << 18;

int value_for_axis(std::string_view op, const char* name, const std::vector<int>& values, int dims,
                   int axis, int least, int most) {
  if (values.size() != 1 && std::ssize(values) != dims) {
    fail(ErrorKind::value, op, ": the ", name, " has ", values.size(), " values; expected 1 or ",
         dims);
  }
  const int value = values[values.size() == 1 ? 0 : axis];
  if (value < least || value > most) {
    fail(ErrorKind::value, op, ": the ", name, " on axis ", axis, " is ", value, "; expected ",
         least, " to ", most);
  }
  return value;
}

std::int64_t span(const GridWindow::Axis& axis) {
  return std::int64_t{axis.size - 1} * axis.dilation;
}

void check_reach(std::string_view op, int axis, std::int64_t low, std::int64_t high) {
  using Limits = std::numeric_limits<std::int32_t>;
  if (low < Limits::min() || high > Limits::max()) {
    fail(ErrorKind::value, op, ": the window reaches ", low < Limits::min() ? low : high,
         " on axis ", axis, "; the range is ", Limits::min(), " to ", Limits::max(),
         ", so move the coordinates towards 0");
  }
}

}  // namespace

GridWindow checked_window(std::string_view op, const sparse::Window& window, int dims) {
  GridWindow checked;
  for (int a = 0; a < dims; ++a) {
    checked.axis[a] = {value_for_axis(op, "size", window.size, dims, a, 1, max_taps),
                       value_for_axis(op, "stride", window.stride, dims, a, 1, max_step),
                       value_for_axis(op, "padding", window.padding, dims, a, 0, max_step),
                       value_for_axis(op, "dilation", window.dilation, dims, a, 1, max_step)};
    if (checked.taps() > max_taps) {
      fail(ErrorKind::value, op, ": the window has over ", max_taps, " taps, which is the limit");
    }
  }
  return checked;
}

std::vector<int> coarse_extent(std::string_view op, const GridWindow& window,
                               const std::vector<int>& extent, sparse::OutputRule rule) {
  std::vector<int> coarse;
  for (int a = 0; a < std::ssize(extent); ++a) {
    const GridWindow::Axis& axis = window.axis[a];
    const std::int64_t room = rule == sparse::OutputRule::cells
                                  ? extent[a] - 1
                                  : extent[a] + 2 * std::int64_t{axis.padding} - span(axis) - 1;
    if (room < 0) {
      fail(ErrorKind::value, op, ": axis ", a, " has the extent ", extent[a], " and padding ",
           axis.padding, ", too little for a window that spans ", span(axis) + 1);
    }
    check_reach(op, a, 0, room / axis.stride + 1);
    coarse.push_back(static_cast<int>(room / axis.stride + 1));
  }
  return coarse;
}

std::vector<int> fine_extent(std::string_view op, const GridWindow& window,
                             const std::vector<int>& extent) {
  std::vector<int> fine;
  for (int a = 0; a < std::ssize(extent); ++a) {
    const GridWindow::Axis& axis = window.axis[a];
    const std::int64_t size =
        std::int64_t{extent[a] - 1} * axis.stride - 2 * std::int64_t{axis.padding} + span(axis) + 1;
    if (size < 1) {
      fail(ErrorKind::value, op, ": the padding ", axis.padding, " leaves axis ", a, " no cell");
    }
    check_reach(op, a, 0, size);
    fine.push_back(static_cast<int>(size));
  }
  return fine;
}

Bounds coarse_bounds(std::string_view op, const GridWindow& window, const Bounds& fine,
                     sparse::OutputRule rule) {
  Bounds coarse = fine;
  for (int a = 0; a < max_grid_dims; ++a) {
    const GridWindow::Axis& axis = window.axis[a];
    std::int64_t low = fine.low[a + 1];
    std::int64_t high = fine.high[a + 1];
    if (rule == sparse::OutputRule::reached) {
      low += axis.padding - span(axis);
      high += axis.padding;
      check_reach(op, a, low, high);
    }
    coarse.low[a + 1] = floor_div(low, axis.stride);
    coarse.high[a + 1] = floor_div(high, axis.stride);
  }
  return coarse;
}

Bounds fine_bounds(std::string_view op, const GridWindow& window, const Bounds& coarse) {
  Bounds fine = coarse;
  for (int a = 0; a < max_grid_dims; ++a) {
    const GridWindow::Axis& axis = window.axis[a];
    fine.low[a + 1] = coarse.low[a + 1] * axis.stride - axis.padding;
    fine.high[a + 1] = coarse.high[a + 1] * axis.stride - axis.padding + span(axis);
    check_reach(op, a, fine.low[a + 1], fine.high[a + 1]);
  }
  return fine;
}

}  // namespace pumice::detail
