#pragma once

#include <vector>

#include <pumice/tensor.hpp>

#include "kernels/geometry/job.hpp"

namespace pumice::detail {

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
