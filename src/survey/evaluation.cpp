// The shares that follow from an evaluation's counts.

#include <pumice/evaluation.hpp>

#include <numeric>

namespace pumice {
namespace {

std::optional<double> share(std::int64_t part, std::int64_t whole) {
  if (whole == 0) return std::nullopt;
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

std::optional<double> GroundErrors::type_1() const { return share(missed_points, ground_points); }

std::optional<double> GroundErrors::type_2() const { return share(accepted_points, other_points); }

std::optional<double> GroundErrors::total() const {
  return share(missed_points + accepted_points, ground_points + other_points);
}

std::int64_t Evaluation::scored_points() const {
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < confusion.size(); ++i) sum += true_points(i);
  return sum;
}

std::int64_t Evaluation::true_points(std::size_t index) const {
  const std::vector<std::int64_t>& row = confusion.at(index);
  return std::reduce(row.begin(), row.end());
}

std::int64_t Evaluation::predicted_points(std::size_t index) const {
  std::int64_t sum = 0;
  for (const std::vector<std::int64_t>& row : confusion) sum += row.at(index);
  return sum;
}

std::optional<double> Evaluation::accuracy() const {
  std::int64_t right = 0;
  for (std::size_t i = 0; i < confusion.size(); ++i) right += confusion[i].at(i);
  return share(right, scored_points());
}

std::optional<double> Evaluation::iou(std::size_t index) const {
  const std::int64_t right = confusion.at(index).at(index);
  return share(right, true_points(index) + predicted_points(index) - right);
}

std::optional<double> Evaluation::precision(std::size_t index) const {
  return share(confusion.at(index).at(index), predicted_points(index));
}

std::optional<double> Evaluation::recall(std::size_t index) const {
  return share(confusion.at(index).at(index), true_points(index));
}

std::optional<double> Evaluation::mean_iou() const {
  double sum = 0;
  int classes = 0;
  for (std::size_t i = 0; i < confusion.size(); ++i) {
    if (true_points(i) == 0) continue;
    sum += iou(i).value_or(0);
    ++classes;
  }
  return classes == 0 ? std::nullopt : std::optional(sum / classes);
}

}  // namespace pumice
