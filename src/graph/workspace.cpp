#include "graph/workspace.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include <pumice/views.hpp>

#include "core/integer_math.hpp"

namespace pumice::detail {
namespace {

constexpr std::int64_t alignment = 64;
/// Placing takes quadratic time, so the pool serves the smaller values of a vast graph.
constexpr std::size_t most_tenants = 512;

struct Tenant {
  int node = 0;
  std::int64_t rows = 0;
  std::int64_t size = 0;  ///< In elements, as the offset is.
  std::int64_t offset = 0;
  int first_step = -1;
  int last_step = -1;
};

/// The values that steps write in full, on grids that are known before the run.
std::vector<Tenant> list_tenants(const Plan& plan, const Geometry& geometry) {
  const std::vector<Node>& nodes = plan.graph.nodes;
  std::vector<Tenant> tenants(nodes.size());
  // The node whose memory each value is a view of.
  std::vector<int> owner(nodes.size());
  std::iota(owner.begin(), owner.end(), 0);
  const auto steps = static_cast<int>(plan.steps.size());
  for (int index = 0; index < steps; ++index) {
    const Step& step = plan.steps[index];
    for (const int read : {step.source, step.other}) {
      if (read >= 0) tenants[owner[read]].last_step = index;
    }
    if (step.kind == Step::Kind::node) {
      if (nodes[step.result].op == NodeOp::columns) owner[step.result] = owner[step.source];
      continue;
    }
    const int written = step.placement ? step.placement->concatenation : step.result;
    if (step.result >= 0) owner[step.result] = written;
    Tenant& tenant = tenants[written];
    tenant.last_step = index;
    const std::optional<sparse::Coordinates>& voxels = geometry.voxels(nodes[written].grid);
    if (tenant.first_step >= 0 || !voxels) continue;
    tenant = {written, voxels->rows(), voxels->rows() * nodes[written].channels, 0, index, index};
  }
  for (const GraphOutput& output : plan.graph.outputs)
    tenants[owner[output.node]].last_step = steps;
  std::erase_if(tenants, [](const Tenant& tenant) { return tenant.size == 0; });
  return tenants;
}

/// Largest first, each at the lowest offset that is free for its whole life. Returns the end.
std::int64_t assign_offsets(std::vector<Tenant>& tenants) {
  std::ranges::stable_sort(tenants, std::greater(), &Tenant::size);
  tenants.resize(std::min(tenants.size(), most_tenants));
  std::vector<const Tenant*> by_offset;
  std::int64_t end = 0;
  for (Tenant& tenant : tenants) {
    for (const Tenant* other : by_offset) {
      if (other->last_step < tenant.first_step || other->first_step > tenant.last_step) continue;
      if (tenant.offset + tenant.size <= other->offset) break;
      tenant.offset = std::max(tenant.offset, round_up(other->offset + other->size, alignment));
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, tenant.offset, {}, &Tenant::offset),
                     &tenant);
    end = std::max(end, tenant.offset + tenant.size);
  }
  return end;
}

}  // namespace

Workspace::Workspace(const Plan& plan, const Geometry& geometry, Device device)
    : places_(plan.graph.nodes.size()) {
  if (!device.is_host()) return;
  std::vector<Tenant> tenants = list_tenants(plan, geometry);
  const Tensor block = empty({assign_offsets(tenants)}, plan.dtype, device);
  for (const Tenant& tenant : tenants) {
    places_[tenant.node] = reshape(slice(block, 0, tenant.offset, tenant.offset + tenant.size),
                                   {tenant.rows, tenant.size / tenant.rows});
  }
}

}  // namespace pumice::detail
