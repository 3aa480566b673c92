// A function for each op in the library's table, and Tensor's operators.

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>

#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/nextafter.hpp>

#include "operands.hpp"

namespace pumice::python {
namespace {

using detail::Op;
using detail::OpSignature;
/// A new tensor, or the object that was given as `out`.
using Result = nb::typed<nb::object, Tensor>;

/// What the first tensor among an op's arguments decides for the others.
struct Lead {
  explicit Lead(std::initializer_list<nb::handle> arguments, bool gives_bool = false) {
    for (const nb::handle argument : arguments) {
      const Tensor* tensor = tensor_in(argument);
      if (tensor == nullptr) continue;
      device = tensor->device();
      huge = huge_int_for(tensor->dtype());
      if (gives_bool && huge == HugeInt::refuse) huge = HugeInt::to_infinity;
      return;
    }
  }

  HeldOperand hold(nb::handle argument) const { return {argument, device, huge}; }

  Device device;
  HugeInt huge = HugeInt::refuse;
};

Out out_from_python(const char* op, nb::handle out) {
  if (out.is_none()) return {};
  if (const Tensor* tensor = tensor_in(out)) return *tensor;
  throw Error(ErrorKind::type,
              std::string(op) + ": `out` must be a Tensor; wrap it with asarray()");
}

Result result_to_python(Tensor result, nb::handle out) {
  return out.is_none() ? nb::cast(std::move(result)) : nb::borrow(out);
}

Result call(const OpSignature& op, nb::handle a, nb::handle b, nb::handle out) {
  const Lead lead({a, b, out}, op.gives_bool);
  const HeldOperand first = lead.hold(a);
  const HeldOperand second = lead.hold(b);
  const Out target = out_from_python(op.name, out);
  const auto compute = [&] {
    const std::int64_t largest =
        std::max({first.size(), second.size(), target ? target->size() : 0});
    const ReleaseGilUnless gil(first.is_on_host() && largest <= ReleaseGilUnless::few_elements &&
                               lead.device.is_host());
    return op.inputs == 1 ? detail::apply(op.op, first, target)
                          : detail::apply(op.op, first, second, target);
  };
  return result_to_python(compute(), out);
}

const OpSignature& signature_of(Op op) { return detail::elementwise_ops()[static_cast<int>(op)]; }

/// Anything else makes an operator defer to its other operand.
bool is_operand(nb::handle object) {
  return tensor_in(object) != nullptr || is_number(object) || PyList_Check(object.ptr()) ||
         PyTuple_Check(object.ptr()) || nb::hasattr(object, "__array__") ||
         nb::hasattr(object, "__dlpack__");
}

struct Operator {
  const char* name;
  Op op;
};

constexpr std::array<Operator, 12> arithmetic{{{"add", Op::add},
                                               {"sub", Op::subtract},
                                               {"mul", Op::multiply},
                                               {"truediv", Op::divide},
                                               {"floordiv", Op::floor_divide},
                                               {"mod", Op::remainder},
                                               {"pow", Op::power},
                                               {"and", Op::bitwise_and},
                                               {"or", Op::bitwise_or},
                                               {"xor", Op::bitwise_xor},
                                               {"lshift", Op::left_shift},
                                               {"rshift", Op::right_shift}}};
constexpr std::array<Operator, 6> comparisons{{{"eq", Op::equal},
                                               {"ne", Op::not_equal},
                                               {"lt", Op::less},
                                               {"le", Op::less_equal},
                                               {"gt", Op::greater},
                                               {"ge", Op::greater_equal}}};
constexpr std::array<Operator, 3> unary{
    {{"neg", Op::negative}, {"abs", Op::abs}, {"invert", Op::invert}}};

void bind_operator(nb::class_<Tensor>& tensor, const std::string& prefix, const Operator& known) {
  const std::string name = "__" + prefix + known.name + "__";
  const std::string signature = "def " + name + "(self, other: TensorLike, /) -> Tensor";
  tensor.def(
      name.c_str(),
      [op = &signature_of(known.op), reflected = prefix == "r", in_place = prefix == "i"](
          nb::handle self, nb::handle other) -> nb::object {
        if (!is_operand(other)) return nb::borrow(Py_NotImplemented);
        if (reflected) return call(*op, other, self, nb::none());
        return call(*op, self, other, in_place ? self : nb::none());
      },
      nb::is_operator(), nb::sig(signature.c_str()));
}

void bind_operators() {
  auto tensor = nb::borrow<nb::class_<Tensor>>(nb::type<Tensor>());
  for (const Operator& known : arithmetic) {
    for (const char* prefix : {"", "r", "i"}) bind_operator(tensor, prefix, known);
  }
  for (const Operator& known : comparisons) bind_operator(tensor, "", known);
  for (const Operator& known : unary) {
    tensor.def(("__" + std::string(known.name) + "__").c_str(),
               [op = &signature_of(known.op)](nb::handle self) {
                 return call(*op, self, Py_False, nb::none());
               });
  }
}

Tensor where_from_python(nb::handle condition, nb::handle a, nb::handle b) {
  const Lead lead({a, b, condition});
  const Tensor mask =
      tensor_in(condition) != nullptr ? *tensor_in(condition) : as_tensor(condition, lead.device);
  const HeldOperand if_true = lead.hold(a);
  const HeldOperand if_false = lead.hold(b);
  const nb::gil_scoped_release released;
  return where(mask, if_true, if_false);
}

Result clip_from_python(const Tensor& a, nb::handle low, nb::handle high, nb::handle out) {
  const HeldOperand lowest(low, a.device(), huge_int_for(a.dtype()));
  const HeldOperand highest(high, a.device(), huge_int_for(a.dtype()));
  const Out target = out_from_python("clip", out);
  const auto compute = [&] {
    const nb::gil_scoped_release released;
    return clip(a, lowest, highest, target);
  };
  return result_to_python(compute(), out);
}

Tensor isclose_from_python(nb::handle a, nb::handle b, double rtol, double atol, bool equal_nan) {
  const Lead lead({a, b});
  const HeldOperand first(a, lead.device, HugeInt::to_float);
  const HeldOperand second(b, lead.device, HugeInt::to_float);
  const nb::gil_scoped_release released;
  return isclose(first, second, rtol, atol, equal_nan);
}

Tensor nextafter_from_python(nb::handle a, nb::handle b) {
  const Lead lead({a, b});
  const HeldOperand from = lead.hold(a);
  const HeldOperand towards = lead.hold(b);
  const nb::gil_scoped_release released;
  return nextafter(from, towards);
}

/// The package exports each name here that does not start with an underscore.
void bind(nb::module_& module) {
  for (const OpSignature& op : detail::elementwise_ops()) {
    const std::string doc = "Element-wise `" + std::string(op.name) + "`, into `out` if given.";
    const std::string signature = "def " + std::string(op.name) + "(a: TensorLike, " +
                                  (op.inputs == 1 ? "" : "b: TensorLike, ") +
                                  "/, out: Tensor | None = None) -> Tensor";
    if (op.inputs == 1) {
      module.def(
          op.name, [op = &op](nb::handle a, nb::handle out) { return call(*op, a, Py_False, out); },
          nb::arg(), "out"_a = nb::none(), nb::sig(signature.c_str()), doc.c_str());
    } else {
      module.def(
          op.name,
          [op = &op](nb::handle a, nb::handle b, nb::handle out) { return call(*op, a, b, out); },
          nb::arg(), nb::arg(), "out"_a = nb::none(), nb::sig(signature.c_str()), doc.c_str());
    }
  }
  module
      .def("isclose", isclose_from_python, "a"_a, "b"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8,
           "equal_nan"_a = false,
           nb::sig("def isclose(a: TensorLike, b: TensorLike, rtol: float = 1e-5, "
                   "atol: float = 1e-8, equal_nan: bool = False) -> Tensor"),
           "Whether `abs(a - b) <= atol + rtol * abs(b)`.")
      .def("nextafter", nextafter_from_python,
           nb::sig("def nextafter(a: TensorLike, b: TensorLike, /) -> Tensor"),
           "The next float after `a` towards `b`.")
      .def("_where", where_from_python)
      .def("_clip", clip_from_python, "a"_a, "low"_a, "high"_a, "out"_a.none());
  bind_operators();
}

const Submodule elementwise("elementwise", bind);

}  // namespace
}  // namespace pumice::python
