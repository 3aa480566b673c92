#include "graph/op.hpp"

#include <map>

#include "core/fail.hpp"
#include "graph/call.hpp"

namespace pumice::detail::graph {
namespace {

const OpFamily* families = nullptr;

}  // namespace

void Op::backward(BackwardCall& call) const {
  fail(ErrorKind::value, call.name(), ": this op has no gradient");
}

Tensor Op::recompute(BackwardCall& call) const {
  fail(ErrorKind::value, call.name(), ": this op cannot compute its output again");
}

OpFamily::OpFamily(std::vector<OpDefinition> (*define)()) noexcept
    : define(define), next(families) {
  families = this;
}

const OpDefinition* OpFamily::find(std::string_view name) {
  static const auto definitions = [] {
    std::map<std::string_view, OpDefinition> all;
    for (const OpFamily* family = families; family != nullptr; family = family->next) {
      for (const OpDefinition& definition : family->define()) all[definition.name] = definition;
    }
    return all;
  }();
  const auto found = definitions.find(name);
  return found != definitions.end() ? &found->second : nullptr;
}

}  // namespace pumice::detail::graph
