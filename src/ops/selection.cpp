#include "ops/selection.hpp"

#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/views.hpp>

#include "core/jobs/indexing.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "ops/broadcasting.hpp"
#include "ops/positions.hpp"

namespace pumice::detail {
namespace {

int axes_taken_by(const Index& index) {
  if (const auto* tensor = std::get_if<Tensor>(&index)) {
    if (is_floating(tensor->dtype())) {
      fail(ErrorKind::index, "index: got a ", tensor->dtype(),
           " tensor; expected integers or bool");
    }
    return tensor->dtype() == DType::bool_ ? tensor->ndim() : 1;
  }
  return std::holds_alternative<Ellipsis>(index) || std::holds_alternative<NewAxis>(index) ? 0 : 1;
}

/// Takes the indices one by one, with the axes of the tensor that they apply to.
class Selector {
 public:
  Selector(const Tensor& a, const std::vector<Index>& indices) : a_(a), unnamed_axes_(a.ndim()) {
    int ellipses = 0;
    for (const Index& index : indices) {
      unnamed_axes_ -= axes_taken_by(index);
      ellipses += std::holds_alternative<Ellipsis>(index) ? 1 : 0;
      if (ellipses > 1) fail(ErrorKind::index, "index: got two ellipses; expected at most one");
      if (unnamed_axes_ < 0)
        fail(ErrorKind::index, "index: too many indices for shape ", a.shape());
    }
    for (const Index& index : indices) {
      // As in NumPy, an integer beside a tensor counts as one.
      const bool picks =
          std::holds_alternative<Tensor>(index) || std::holds_alternative<std::int64_t>(index);
      if (picks && !previous_picked_) picked_axis_ = picked_axis_ ? 0 : shape_.size();
      previous_picked_ = picks;
      std::visit([this](const auto& given) { take(given); }, index);
    }
    keep_axes(a.ndim() - axis_);
  }

  Selection finish() {
    if (!offsets_) return {TensorAccess::view(a_, shape_, strides_, start_), std::nullopt};
    Shape offsets_shape = offsets_->shape();
    for (int axis = *picked_axis_; axis < shape_.size(); ++axis) offsets_shape.push_back(1);
    for (int axis = 0; axis < offsets_->ndim(); ++axis) {
      shape_.insert(*picked_axis_ + axis, offsets_shape[axis]);
      strides_.insert(*picked_axis_ + axis, 0);
    }
    return {TensorAccess::view(a_, shape_, strides_, start_), reshape(*offsets_, offsets_shape),
            may_repeat_ && offsets_->size() > 1};
  }

 private:
  void add_axis(std::int64_t size, std::int64_t stride) {
    shape_.push_back(size);
    strides_.push_back(stride);
  }

  void keep_axes(int count) {
    for (; count > 0; --count, ++axis_) add_axis(a_.shape()[axis_], a_.strides()[axis_]);
  }

  void move_to(const Tensor& view) {
    start_ +=
        (static_cast<char*>(view.data()) - static_cast<char*>(a_.data())) / itemsize(a_.dtype());
    ++axis_;
  }

  void take(Ellipsis /*index*/) { keep_axes(unnamed_axes_); }
  void take(NewAxis /*index*/) { add_axis(1, 0); }
  void take(std::int64_t index) { move_to(select(a_, axis_, index)); }

  void take(const Slice& index) {
    const Tensor view = slice(a_, axis_, index.start, index.stop, index.step);
    add_axis(view.shape()[axis_], view.strides()[axis_]);
    move_to(view);
  }

  void take(const Tensor& index) {
    if (!index.device().is_host()) op_stream("index", a_, index);
    const Tensor offsets =
        index.dtype() == DType::bool_ ? mask_offsets(index) : checked_offsets(index);
    if (!offsets_) {
      offsets_ = offsets;
      return;
    }
    try {
      broadcast_shapes("index", offsets_->shape(), offsets.shape());
    } catch (const Error& error) {
      throw Error(ErrorKind::index, error.what());
    }
    offsets_ = add(*offsets_, offsets);
  }

  Tensor mask_offsets(const Tensor& mask) {
    const Shape covered(a_.shape().begin() + axis_, a_.shape().begin() + axis_ + mask.ndim());
    const Strides strides(a_.strides().begin() + axis_, a_.strides().begin() + axis_ + mask.ndim());
    if (mask.shape() != covered) {
      fail(ErrorKind::index, "index: got a mask of shape ", mask.shape(), " at axis ", axis_,
           " of ", a_.shape(), "; expected ", covered);
    }
    axis_ += mask.ndim();
    return positions_to_offsets(nonzero_positions(mask.to(a_.device())), covered, strides);
  }

  Tensor checked_offsets(const Tensor& index) {
    may_repeat_ = true;
    const int axis = axis_++;
    Tensor offsets = empty(index.shape(), DType::int64, a_.device());
    if (index.size() == 0) return offsets;
    const Tensor indices = index.to(a_.device()).astype(DType::int64).contiguous();
    const Tensor refused = zeros({}, DType::int32, a_.device());
    const std::int64_t size = a_.shape()[axis];
    submit(op_stream("index", indices),
           IndexingJob{IndicesToOffsets{indices.data<std::int64_t>(), offsets.data<std::int64_t>(),
                                        index.size(), is_unsigned(index.dtype()) ? 0 : -size, size,
                                        a_.strides()[axis], refused.data<std::int32_t>()}});
    if (refused.item<std::int32_t>() == 0) return offsets;
    const auto lowest = is_unsigned(index.dtype()) ? 0 : min(index).item<std::int64_t>();
    const Tensor highest = max(index);
    std::string culprit = join_text(lowest < -size ? lowest : highest.item<std::int64_t>());
    if (is_unsigned(index.dtype())) culprit = join_text(highest.item<std::uint64_t>());
    fail(ErrorKind::index, "index ", culprit, " is out of range for axis ", axis, " of ",
         a_.shape());
  }

  const Tensor& a_;
  int unnamed_axes_;
  int axis_ = 0;
  Shape shape_;
  Strides strides_;
  std::int64_t start_ = 0;
  std::optional<Tensor> offsets_;
  /// Where the index tensors' axes go: in their place if they are adjacent, and else first.
  std::optional<int> picked_axis_;
  bool previous_picked_ = false;
  bool may_repeat_ = false;
};

}  // namespace

Selection select_by(const Tensor& a, const std::vector<Index>& indices) {
  return Selector(a, indices).finish();
}

}  // namespace pumice::detail
