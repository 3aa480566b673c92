#include <pumice/ops/elementwise.hpp>

#include <array>
#include <initializer_list>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/nextafter.hpp>
#include <pumice/ops/reductions.hpp>

#include "core/formulas.hpp"
#include "core/jobs/elementwise.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "ops/broadcasting.hpp"
#include "ops/scalars.hpp"

namespace pumice {
namespace detail {
namespace {

using Tensors = std::initializer_list<const Tensor*>;

/// The current stream of the device that the tensors, any of which may be null, must share.
const Stream& shared_stream(std::string_view op, Tensors tensors) {
  const Stream* stream = nullptr;
  for (const Tensor* tensor : tensors) {
    if (tensor == nullptr) continue;
    if (stream == nullptr) stream = &current_stream(tensor->device());
    use_on(op, *stream, *tensor);
  }
  return stream != nullptr ? *stream : current_stream(Device());
}

Shape shared_shape(std::string_view op, Tensors tensors) {
  Shape shape;
  for (const Tensor* tensor : tensors) {
    if (tensor == nullptr || tensor->shape() == shape) continue;
    shape = shape.empty() ? tensor->shape() : broadcast_shapes(op, shape, tensor->shape());
  }
  return shape;
}

/// An operand in the dtype that a kernel wants, and safe from writes to `out`.
class PreparedInput {
 public:
  PreparedInput(std::string_view op, const Operand& operand, DType dtype, const Tensor* out)
      : input_{operand.tensor()} {
    if (input_.tensor == nullptr) {
      input_.bits = element_bits(op, operand.scalar(), dtype);
    } else if (input_.tensor->dtype() != dtype) {
      input_.tensor = &copy_.emplace(input_.tensor->astype(dtype));
    } else if (out != nullptr && must_copy_before_writing(*input_.tensor, *out)) {
      input_.tensor = &copy_.emplace(input_.tensor->copy());
    }
  }
  PreparedInput(const PreparedInput&) = delete;
  PreparedInput& operator=(const PreparedInput&) = delete;

  operator Input() const { return input_; }

  /// The copy that was made, if a result of this shape and dtype can take its place.
  const Tensor* spare(const Shape& shape, DType dtype) const {
    return copy_ && copy_->shape() == shape && copy_->dtype() == dtype ? &*copy_ : nullptr;
  }

 private:
  Input input_;
  std::optional<Tensor> copy_;
};

/// Each tensor becomes a float by itself, so int8 with uint8 gives float16.
DType float_dtype(const Operand& a, const Operand& b, DType promoted) {
  if (a.tensor() == nullptr || b.tensor() == nullptr || is_floating(promoted))
    return float_for(promoted);
  return promote_types(float_for(a.tensor()->dtype()), float_for(b.tensor()->dtype()));
}

/// The dtype that the inputs are cast to.
DType working_dtype(const Rule& rule, const Operand& a, const Operand& b, DType promoted) {
  const bool is_bool = promoted == DType::bool_;
  switch (rule.domain) {
    case Domain::all: break;
    case Domain::numbers:
      if (is_bool) {
        fail(ErrorKind::type, rule.name,
             ": got bool; expected numbers, so convert with astype() or use a logical op");
      }
      break;
    case Domain::numbers_from_bool: return is_bool ? DType::int8 : promoted;
    case Domain::bits:
    case Domain::integers:
      if (is_floating(promoted)) {
        fail(ErrorKind::type, rule.name, ": the inputs promote to ", promoted,
             "; expected integers or bool");
      }
      return is_bool && rule.domain == Domain::integers ? DType::int8 : promoted;
    case Domain::floats: return float_dtype(a, b, promoted);
    case Domain::quotients: return is_floating(promoted) ? promoted : DType::float64;
    case Domain::truth_values: return DType::bool_;
  }
  return promoted;
}

void check_out(const OpTraits& traits, const Tensor& out, const Shape& shape, DType dtype) {
  check_writable(traits.name, out);
  if (shape != out.shape() && broadcast_shapes(traits.name, shape, out.shape()) != out.shape()) {
    fail(ErrorKind::value, traits.name, ": the result has shape ", shape, ", but `out` has ",
         out.shape());
  }
  if (traits.gives_bool && out.dtype() != DType::bool_ && out.dtype() != dtype) {
    fail(ErrorKind::type, traits.name, ": `out` is ", out.dtype(),
         "; expected bool or the inputs' dtype, ", dtype);
  }
  if (!traits.gives_bool && kind_of(out.dtype()) < kind_of(dtype)) {
    fail(ErrorKind::type, traits.name, ": the result is ", dtype, ", which `out` of ", out.dtype(),
         " cannot take; cast it with astype()");
  }
}

bool is_comparison(Op op) { return op >= Op::equal && op <= Op::greater_equal; }

/// The value of a comparison whose left side is known to be the lesser, or the greater.
bool compare_by_order(Op op, bool left_is_less) {
  if (op == Op::equal || op == Op::not_equal) return op == Op::not_equal;
  return left_is_less == (op == Op::less || op == Op::less_equal);
}

/// Compares integers that no single dtype can hold, such as int64 with uint64, or int8 with 300.
/// Returns nothing for any other operands.
std::optional<Tensor> compare_apart(Op op, const Operand& a, const Operand& b, DType promoted) {
  if (a.tensor() != nullptr && b.tensor() != nullptr) {
    if (!is_floating(promoted) || is_floating(a.tensor()->dtype()) ||
        is_floating(b.tensor()->dtype())) {
      return std::nullopt;
    }
    const bool left_is_signed = !is_unsigned(a.tensor()->dtype());
    const Tensor negative = less(left_is_signed ? a : b, 0);
    return where(
        negative, compare_by_order(op, left_is_signed),
        apply(op, a.tensor()->astype(DType::uint64), b.tensor()->astype(DType::uint64), {}));
  }
  const int left = a.tensor() != nullptr ? 0 : side_of_range(a.scalar(), promoted);
  const int right = b.tensor() != nullptr ? 0 : side_of_range(b.scalar(), promoted);
  if (left == right) return std::nullopt;
  const Tensors tensors{a.tensor(), b.tensor()};
  return full(shared_shape("", tensors), compare_by_order(op, left < right), DType::bool_,
              shared_stream("", tensors).device());
}

/// The op that gives the same result at less cost, or on bytes that stand for bool.
Op kernel_op(Op op, const Operand& b, DType dtype) {
  if (dtype == DType::bool_ && op == Op::add) return Op::bitwise_or;
  if (dtype == DType::bool_ && op == Op::invert) return Op::logical_not;
  if (op != Op::power || b.tensor() != nullptr) return op;
  if (b.scalar().real() < 0 && !is_floating(dtype)) {
    fail(ErrorKind::value, "power: got ", dtype, " to a negative power; convert it to a float");
  }
  return b.scalar().real() == 2 ? Op::square : op;
}

/// A unary op is given its input twice.
Tensor compute(Op op, int inputs, const Operand& a, const Operand& b, const Out& out) {
  if (static_cast<int>(op) >= op_count || traits_of(op).inputs != inputs) {
    fail(ErrorKind::value, "this version of Pumice has no op number ", static_cast<int>(op), " of ",
         inputs, " inputs");
  }
  const OpTraits& traits = traits_of(op);
  const std::string_view name = traits.name;
  const Stream& stream = shared_stream(name, {a.tensor(), b.tensor(), out ? &*out : nullptr});
  const Shape shape = shared_shape(name, {a.tensor(), b.tensor()});
  const DType promoted = result_type(a, b);
  const DType dtype = working_dtype(traits, a, b, promoted);
  if (out) check_out(traits, *out, shape, traits.gives_bool ? promoted : dtype);
  if (is_comparison(op)) {
    if (const auto result = compare_apart(op, a, b, promoted)) return deliver(*result, out);
  }

  const DType result_dtype = traits.gives_bool ? DType::bool_ : dtype;
  const Tensor* direct = out && out->dtype() == result_dtype ? &*out : nullptr;
  const Op chosen = kernel_op(op, b, dtype);
  const PreparedInput first(name, a, dtype, direct);
  const PreparedInput second(name, traits_of(chosen).inputs == 2 ? b : false, dtype, direct);
  const Tensor* ready = direct != nullptr ? direct : first.spare(shape, result_dtype);
  if (ready == nullptr) ready = second.spare(shape, result_dtype);
  Tensor target = ready != nullptr ? *ready : TensorAccess::allocate(shape, result_dtype, stream);
  if (target.size() > 0) submit(stream, ElementwiseJob{chosen, dtype, target, first, second});
  if (out && direct == nullptr) return deliver(target, out);
  return target;
}

/// Whether a bound of `clip` is an integer beyond that end of the tensor's range.
bool never_binds(const Tensor& a, const Operand& bound, int side) {
  return bound.tensor() == nullptr && is_integer(bound.scalar().dtype()) &&
         side_of_range(bound.scalar(), a.dtype()) == side;
}

Tensor tensor_of(const Operand& a, DType dtype, Device device) {
  return a.tensor() != nullptr ? a.tensor()->astype(dtype) : full({}, a.scalar(), dtype, device);
}

/// A view of a float tensor's bits as signed integers, for the current stream alone.
Tensor bits_of(const Tensor& a) {
  const int bytes = itemsize(a.dtype());
  const DType dtype = bytes == 2 ? DType::int16 : bytes == 4 ? DType::int32 : DType::int64;
  return Tensor::wrap(a.data(), a.shape(), a.strides(), dtype, a.device());
}

}  // namespace

std::span<const OpSignature> elementwise_ops() {
  static const auto signatures = [] {
    std::array<OpSignature, op_count> all{};
    for (int i = 0; i < op_count; ++i) {
      const OpTraits& traits = traits_of(static_cast<Op>(i));
      all[i] = {static_cast<Op>(i), traits.name, traits.inputs, traits.gives_bool};
    }
    return all;
  }();
  return signatures;
}

Tensor apply(Op op, const Operand& a, const Operand& b, const Out& out) {
  return compute(op, 2, a, b, out);
}

Tensor apply(Op op, const Operand& a, const Out& out) { return compute(op, 1, a, a, out); }

}  // namespace detail

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  const detail::Tensors tensors{&condition, a.tensor(), b.tensor()};
  const Stream& stream = detail::shared_stream("where", tensors);
  const DType dtype = result_type(a, b);
  Tensor target = empty(detail::shared_shape("where", tensors), dtype, stream.device());
  const detail::PreparedInput if_true("where", a, dtype, nullptr);
  const detail::PreparedInput if_false("where", b, dtype, nullptr);
  if (target.size() > 0) {
    detail::submit(stream,
                   detail::WhereJob{target, condition.astype(DType::bool_), if_true, if_false});
  }
  return target;
}

Tensor clip(const Tensor& a, const Operand& low, const Operand& high, const Out& out) {
  const Tensor raised = detail::never_binds(a, low, -1) ? a : maximum(a, low);
  const Operand limit = detail::never_binds(raised, high, 1) ? Operand(raised) : high;
  const bool is_spare = raised.data() != a.data() && limit.tensor() == nullptr &&
                        result_type(raised, limit) == raised.dtype();
  return minimum(raised, limit, !out && is_spare ? Out(raised) : out);
}

Tensor nextafter(const Operand& a, const Operand& b) {
  const Device device = detail::shared_stream("nextafter", {a.tensor(), b.tensor()}).device();
  detail::shared_shape("nextafter", {a.tensor(), b.tensor()});
  const DType dtype = detail::float_dtype(a, b, result_type(a, b));
  const Tensor x = detail::tensor_of(a, dtype, device);
  const Tensor y = detail::tensor_of(b, dtype, device);
  // A zero starts on the side of `y`. From there, adding 1 to the bits moves away from zero.
  Tensor result = where(isnan(y), y, where(equal(x, 0), copysign(x, y), x));
  const Tensor rise = subtract(less(x, y).astype(DType::int8), less(y, x));
  const Tensor bits = detail::bits_of(result);
  add(bits, where(less(bits, 0), negative(rise), rise), bits);
  return result;
}

Tensor isclose(const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan) {
  const Device device = detail::shared_stream("isclose", {a.tensor(), b.tensor()}).device();
  detail::shared_shape("isclose", {a.tensor(), b.tensor()});
  const DType promoted = result_type(a, b);
  const DType dtype = is_floating(promoted) ? promoted : DType::float64;
  const Tensor x = detail::tensor_of(a, dtype, device);
  const Tensor y = detail::tensor_of(b, dtype, device);
  const Tensor near = less_equal(abs(subtract(x, y)), add(atol, multiply(rtol, abs(y))));
  const Tensor close = logical_or(logical_and(near, isfinite(y)), equal(x, y));
  return equal_nan ? logical_or(close, logical_and(isnan(x), isnan(y))) : close;
}

bool allclose(const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan) {
  return all(isclose(a, b, rtol, atol, equal_nan)).item<bool>();
}

}  // namespace pumice
