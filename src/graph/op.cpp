#include "graph/op.hpp"

#include <map>

#include "core/fail.hpp"
#include "graph/call.hpp"

namespace pumice::detail::graph {
namespace {

std::map<std::string_view, OpDefinition>& known_ops() {
  static std::map<std::string_view, OpDefinition> ops;
  return ops;
}

}  // namespace

void Op::backward(BackwardCall& call) const {
  fail(ErrorKind::value, call.name(), ": this op has no gradient");
}

Tensor Op::recompute(BackwardCall& call) const {
  fail(ErrorKind::value, call.name(), ": this op cannot compute its output again");
}

OpFamily::OpFamily(std::initializer_list<OpDefinition> definitions) {
  for (const OpDefinition& definition : definitions) known_ops()[definition.name] = definition;
}

const OpDefinition* find_op(std::string_view name) {
  const auto found = known_ops().find(name);
  return found != known_ops().end() ? &found->second : nullptr;
}

}  // namespace pumice::detail::graph
