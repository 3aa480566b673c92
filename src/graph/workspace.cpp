#include "graph/workspace.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include <pumice/views.hpp>

#include "core/integer_math.hpp"

namespace pumice::detail::graph {
namespace {

constexpr std::int64_t alignment = 64;
/// Placing takes quadratic time, so the pool serves the smaller values of a vast graph.
constexpr std::size_t most_buffers = 512;

struct Buffer {
  int value = 0;
  Shape shape{};
  std::int64_t size = 0;  ///< In elements, as the offset is.
  std::int64_t offset = 0;
  int first_step = -1;
  int last_step = -1;
};

/// The values that steps write in full, on voxels that are known before the run.
std::vector<Buffer> list_buffers(const Plan& plan, const Geometry& geometry) {
  std::vector<Buffer> buffers(plan.values.size());
  // The value whose memory each one is a view of.
  std::vector<int> owner(plan.values.size());
  std::iota(owner.begin(), owner.end(), 0);
  const auto steps = static_cast<int>(plan.steps.size());
  for (int index = 0; index < steps; ++index) {
    const Step& step = plan.steps[index];
    const int result = step.outputs[0];
    for (const int read : step.reads()) buffers[owner[read]].last_step = index;
    if (step.placement == Placement::view) owner[result] = owner[step.node->inputs[0]];
    if (step.placement == Placement::view || step.placement == Placement::own) continue;
    if (plan.values[result].concatenation >= 0) owner[result] = plan.values[result].concatenation;
    Buffer& buffer = buffers[owner[result]];
    buffer.last_step = index;
    const Type& type = plan.graph.type_of(owner[result]);
    if (buffer.first_step >= 0 || !geometry.voxels(type.grid) || type.dtype) continue;
    const Shape shape = *geometry.shape_of(type);
    buffer = {owner[result], shape, shape[0] * type.channels, 0, index, index};
  }
  for (const GraphOutput& output : plan.graph.outputs) {
    buffers[owner[output.value]].last_step = steps;
  }
  std::erase_if(buffers, [](const Buffer& buffer) { return buffer.size == 0; });
  return buffers;
}

/// Largest first, each at the lowest offset that is free for its whole life. Returns the end.
std::int64_t assign_offsets(std::vector<Buffer>& buffers) {
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::size);
  buffers.resize(std::min(buffers.size(), most_buffers));
  std::vector<const Buffer*> by_offset;
  std::int64_t end = 0;
  for (Buffer& buffer : buffers) {
    for (const Buffer* other : by_offset) {
      if (other->last_step < buffer.first_step || other->first_step > buffer.last_step) continue;
      if (buffer.offset + buffer.size <= other->offset) break;
      buffer.offset = std::max(buffer.offset, round_up(other->offset + other->size, alignment));
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, buffer.offset, {}, &Buffer::offset),
                     &buffer);
    end = std::max(end, buffer.offset + buffer.size);
  }
  return end;
}

}  // namespace

std::vector<std::optional<Tensor>> make_workspace(const Plan& plan, const Geometry& geometry,
                                                  DType dtype) {
  std::vector<Buffer> buffers = list_buffers(plan, geometry);
  const Tensor block = empty({assign_offsets(buffers)}, dtype);
  std::vector<std::optional<Tensor>> rooms(plan.values.size());
  for (const Buffer& buffer : buffers) {
    rooms[buffer.value] =
        reshape(slice(block, 0, buffer.offset, buffer.offset + buffer.size), buffer.shape);
  }
  return rooms;
}

}  // namespace pumice::detail::graph
