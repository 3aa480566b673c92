#include "backends/sycl/attention/matrix_attention.hpp"
#include "backends/sycl/tiles/launch.hpp"
#include "backends/sycl/tiles/unit_choice.hpp"

namespace pumice::detail::sycl_target {
namespace {

/// Launches the narrowest kernel that holds a head, if the device has room for it.
template <class Unit, AttentionPass Pass, int Width = 16>
bool try_width(const Stream& stream, const AttentionJob& job) {
  if constexpr (Width < max_head_size) {
    if (job.head_size > Width) return try_width<Unit, Pass, 2 * Width>(stream, job);
  }
  using Kernel = MatrixAttention<Unit, Width, Pass>;
  if (!fits<Kernel>(device_traits(stream.device()))) return false;
  launch_tiles<Kernel>(stream, job.tile_count(Kernel::tile_rows), job);
  return true;
}

}  // namespace

bool try_matrix_units(const Stream& stream, const AttentionJob& job) {
  return try_each_unit(
      device_traits(stream.device()), job.dtype, job.allow_tf32, [&]<class Unit>() {
        bool is_done = false;
        visit_pass(job.pass, [&]<AttentionPass Pass>() {
          // Only a model asks for tf32, and that has no gradients.
          if constexpr (is_half<typename Unit::Element> || Pass == AttentionPass::forward) {
            is_done = try_width<Unit, Pass>(stream, job);
          }
        });
        return is_done;
      });
}

}  // namespace pumice::detail::sycl_target
