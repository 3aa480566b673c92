#include <pumice/ops/indexing.hpp>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/views.hpp>

#include "core/jobs/copy.hpp"
#include "core/jobs/indexing.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "ops/broadcasting.hpp"
#include "ops/positions.hpp"
#include "ops/scalars.hpp"

namespace pumice {
namespace {

using namespace detail;

/// What a list of indices picks out of a tensor. Every index has been checked.
struct Selection {
  /// Has the result's shape. Its stride is 0 on the axes that come from index tensors.
  Tensor view;
  /// With index tensors: each element's distance from its place in `view`, in a shape that
  /// broadcasts to the view's.
  std::optional<Tensor> offsets;
  bool may_repeat = false;
};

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

/// The offsets of integer positions along an axis. Waits to learn whether they are in range.
Tensor checked_offsets(const Tensor& a, const Tensor& index, int axis) {
  Tensor offsets = empty(index.shape(), DType::int64, a.device());
  if (index.size() == 0) return offsets;
  const Tensor indices = index.to(a.device()).astype(DType::int64).contiguous();
  const Tensor refused = zeros({}, DType::int32, a.device());
  const std::int64_t size = a.shape()[axis];
  submit(op_stream("index", indices),
         IndexingJob{IndicesToOffsets{indices.data<std::int64_t>(), offsets.data<std::int64_t>(),
                                      index.size(), is_unsigned(index.dtype()) ? 0 : -size, size,
                                      a.strides()[axis], refused.data<std::int32_t>()}});
  if (refused.item<std::int32_t>() == 0) return offsets;
  const auto lowest = is_unsigned(index.dtype()) ? 0 : min(index).item<std::int64_t>();
  const Tensor highest = max(index);
  std::string culprit = join_text(lowest < -size ? lowest : highest.item<std::int64_t>());
  if (is_unsigned(index.dtype())) culprit = join_text(highest.item<std::uint64_t>());
  fail(ErrorKind::index, "index ", culprit, " is out of range for axis ", axis, " of ", a.shape());
}

/// Builds a Selection by applying each index in turn to the next axes of the tensor.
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
    const bool is_mask = index.dtype() == DType::bool_;
    const Tensor offsets = is_mask ? mask_offsets(index) : checked_offsets(a_, index, axis_++);
    may_repeat_ = may_repeat_ || !is_mask;
    if (offsets_) broadcast_shapes("index", offsets_->shape(), offsets.shape(), ErrorKind::index);
    offsets_ = offsets_ ? add(*offsets_, offsets) : offsets;
  }

  Tensor mask_offsets(const Tensor& mask) {
    const Shape covered(a_.shape().begin() + axis_, a_.shape().begin() + axis_ + mask.ndim());
    const Strides strides(a_.strides().begin() + axis_, a_.strides().begin() + axis_ + mask.ndim());
    // As in NumPy, a size of 0 matches any.
    const auto fits = [](std::int64_t size, std::int64_t wanted) {
      return size == wanted || size == 0;
    };
    if (!std::ranges::equal(mask.shape(), covered, fits)) {
      fail(ErrorKind::index, "index: got a mask of shape ", mask.shape(), " at axis ", axis_,
           " of ", a_.shape(), "; expected ", covered);
    }
    axis_ += mask.ndim();
    return positions_to_offsets(nonzero_positions(mask.to(a_.device())), covered, strides);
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

/// Drops leading axes of size 1 that the target lacks, and checks that the rest broadcast to it.
Tensor fit_value(Tensor value, const Shape& target) {
  const Shape given = value.shape();
  while (value.ndim() > target.size() && value.shape()[0] == 1) value = select(value, 0, 0);
  if (common_shape(value.shape(), target) != target) {
    fail(ErrorKind::value, "assign: got a value of shape ", given,
         "; expected one that broadcasts to ", target);
  }
  return value;
}

/// Of equal offsets into `a`, leaves only the last, so that the order of writing does not matter.
void skip_repeats(const Tensor& a, const Tensor& offsets) {
  const std::int64_t count = offsets.size();
  check_sortable("assign", count);
  std::uint64_t span = 1;
  for (int axis = 0; axis < a.ndim(); ++axis)
    span += (a.shape()[axis] - 1) * std::abs(a.strides()[axis]);
  // Offsets lie within one span, so they are equal if these low bits are.
  const auto [keys, order] =
      sort_pairs(offsets.copy(), arange(0, count, 1, DType::int32, a.device()),
                 static_cast<int>(std::bit_width(span)));
  submit(current_stream(a.device()),
         IndexingJob{SkipRepeats{static_cast<const std::uint64_t*>(keys.data()),
                                 order.data<std::int32_t>(), offsets.data<std::int64_t>(), count}});
}

Tensor gather(const Tensor& view, const Tensor& offsets) {
  Tensor gathered = empty(view.shape(), view.dtype(), view.device());
  if (gathered.size() > 0) {
    submit(op_stream("index", view), IndexingJob{Gather{gathered, view, offsets}});
  }
  return gathered;
}

void check_integers(std::string_view op, const Tensor& indices) {
  if (!is_integer(indices.dtype())) {
    fail(ErrorKind::type, op, ": got ", indices.dtype(), " indices; expected integers");
  }
}

}  // namespace

Tensor at(const Tensor& a, const std::vector<Index>& indices) {
  const Selection selection = Selector(a, indices).finish();
  return selection.offsets ? gather(selection.view, *selection.offsets) : selection.view;
}

void assign_at(const Tensor& a, const std::vector<Index>& indices, const Operand& value) {
  check_writable("assign", a);
  const auto [view, offsets, may_repeat] = Selector(a, indices).finish();
  const Stream& stream = op_stream("assign", a);
  const Tensor* given = value.tensor();
  const std::uint64_t bits =
      given != nullptr ? 0 : element_bits("assign", value.scalar(), a.dtype());
  if (!offsets) {
    if (given != nullptr) return view.assign(fit_value(*given, view.shape()));
    if (view.size() > 0) submit(stream, FillJob{view, bits});
    return;
  }

  const Tensor* mask = indices.size() == 1 ? std::get_if<Tensor>(indices.data()) : nullptr;
  if (mask != nullptr && mask->dtype() == DType::bool_ && mask->ndim() == a.ndim() &&
      given != nullptr && given->ndim() > 1) {
    fail(ErrorKind::type, "assign: got a value of shape ", given->shape(),
         " for the elements that a mask picks; expected a number or one axis");
  }
  Tensor source = given != nullptr
                      ? fit_value(*given, view.shape()).to(a.device()).astype(a.dtype())
                      : full({}, value.scalar(), a.dtype(), a.device());
  if (view.size() == 0) return;
  if (may_overlap(source, a)) source = source.copy();
  source.record_use(stream);
  const bool order_matters = may_repeat && source.size() > 1;
  const bool in_order = order_matters && a.device().is_host();
  if (order_matters && !in_order) skip_repeats(a, *offsets);
  submit(stream, IndexingJob{Scatter{view, source, *offsets, in_order}});
}

Tensor take(const Tensor& a, const Tensor& indices, int axis) {
  check_integers("take", indices);
  std::vector<Index> path(normalize_axis("take", axis, a.ndim()), Slice{});
  path.emplace_back(indices);
  return at(a, path);
}

Tensor take_along_axis(const Tensor& a, const Tensor& indices, int axis) {
  const std::string_view op = "take_along_axis";
  check_integers(op, indices);
  axis = normalize_axis(op, axis, a.ndim());
  if (!indices.device().is_host()) op_stream(op, a, indices);
  Shape lines = a.shape();
  lines[axis] = 1;
  const std::optional<Shape> shape = common_shape(lines, indices.shape());
  if (indices.ndim() != a.ndim() || !shape) {
    fail(ErrorKind::value, op, ": got indices of shape ", indices.shape(), " for ", a.shape(),
         "; expected as many axes, which broadcast except for axis ", axis);
  }
  const Tensor offsets = checked_offsets(a, indices, axis);
  return gather(broadcast_to(TensorAccess::view(a, lines, a.strides()), *shape), offsets);
}

std::vector<Tensor> nonzero(const Tensor& a) {
  if (a.ndim() == 0)
    fail(ErrorKind::value, "nonzero: got a tensor with no axes; reshape it to [1]");
  const Tensor positions = nonzero_positions(a);
  std::vector<Tensor> coordinates;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    Strides only_this_axis;
    for (int other = 0; other < a.ndim(); ++other) only_this_axis.push_back(other == axis ? 1 : 0);
    coordinates.push_back(positions_to_offsets(positions, a.shape(), only_this_axis));
  }
  return coordinates;
}

}  // namespace pumice
