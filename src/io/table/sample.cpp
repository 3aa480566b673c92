#include "io/table/sample.hpp"

#include <cmath>
#include <set>

namespace pumice::detail {

std::vector<std::int64_t> deciding_rows(const std::vector<std::span<const double>>& columns) {
  std::set<std::int64_t> rows;
  const auto keep_greatest = [&](std::int64_t count, const auto& measure) {
    std::int64_t best = 0;
    double greatest = -HUGE_VAL;
    for (std::int64_t row = 0; row < count; ++row) {
      if (const double value = measure(row); value > greatest) {
        best = row;
        greatest = value;
      }
    }
    if (count > 0) rows.insert(best);
  };
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::span<const double> values = columns[i];
    const std::int64_t count = std::ssize(values);
    keep_greatest(count, [&](auto row) { return values[row]; });
    keep_greatest(count, [&](auto row) { return -values[row]; });
    keep_greatest(count, [&](auto row) { return values[row] == std::rint(values[row]) ? 0 : 1; });
    if (i < 5 || columns[i - 1].empty() || columns[i - 2].empty()) continue;
    keep_greatest(count, [&](auto row) {
      const double length = std::hypot(columns[i - 2][row], columns[i - 1][row], values[row]);
      return length > 0 ? std::abs(length - 1) : -1;
    });
  }
  return {rows.begin(), rows.end()};
}

}  // namespace pumice::detail
