#pragma once

#include <span>
#include <vector>

#include <pumice/tensor.hpp>

#include "core/layout.hpp"
#include "kernels/geometry/job.hpp"

namespace pumice::detail {

/// With more entries in their tables, launches no longer set the time of building maps.
inline constexpr std::int64_t most_joint_entries = 1 << 23;

/// int32 arrays of -1, which share one block and the launch that fills it.
inline std::vector<Tensor> blank_arrays(const Stream& stream, std::span<const Shape> shapes) {
  constexpr std::int64_t alignment = 64;
  std::vector<std::int64_t> starts{0};
  for (const Shape& shape : shapes) {
    starts.push_back(starts.back() + round_up(checked_count(shape), alignment));
  }
  const Tensor block = filled_bytes({starts.back()}, DType::int32, stream, 0xff);
  std::vector<Tensor> arrays;
  arrays.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    arrays.push_back(
        TensorAccess::view(block, shape, row_major_strides(shape), starts[arrays.size()]));
  }
  return arrays;
}

/// Collects independent launches of one kind of functor, and makes them one. A small launch costs a
/// GPU several microseconds, however little it does.
template <class Functor>
class JointLaunch {
 public:
  void add(std::int64_t count, const Functor& functor) {
    const std::int64_t first = parts_.empty() ? 0 : parts_.back().end;
    parts_.push_back({first, first + count, functor});
  }

  void run(const Stream& stream) const {
    if (parts_.empty()) return;
    if (parts_.size() == 1) return for_each_item(stream, parts_[0].end, parts_[0].functor);
    const auto bytes = static_cast<std::int64_t>(parts_.size() * sizeof(Part));
    const Tensor parts = Tensor::from_host(parts_.data(), {bytes}, DType::uint8, stream.device());
    for_each_item(stream, parts_.back().end,
                  Joined<Functor>{static_cast<const Part*>(parts.data())});
  }

 private:
  using Part = typename Joined<Functor>::Part;
  std::vector<Part> parts_;
};

}  // namespace pumice::detail
