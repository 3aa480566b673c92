#include "operands.hpp"

#include <limits>

namespace pumice::python {

Scalar scalar_from_python(nb::handle number, HugeInt huge) {
  PyObject* object = number.ptr();
  if (PyBool_Check(object)) return object == Py_True;
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (overflow == 0) return value;
  const unsigned long long large = PyLong_AsUnsignedLongLong(object);
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  if (huge == HugeInt::refuse) {
    throw Error(ErrorKind::value, "got an integer of more than 64 bits; convert it to a float");
  }
  if (huge == HugeInt::to_infinity) return overflow * std::numeric_limits<double>::infinity();
  const double real = PyLong_AsDouble(object);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return real;
}

void HeldOperand::convert(nb::handle object, Device device, HugeInt huge) {
  if (is_number(object)) {
    scalar_ = scalar_from_python(object, huge);
    return;
  }
  // An array that is already on a device is not moved behind the caller's back.
  const Tensor tensor = as_tensor(object);
  tensor_ = &converted_.emplace(tensor.device().is_host() ? tensor.to(device) : tensor);
}

}  // namespace pumice::python
