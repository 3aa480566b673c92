#include "backends/gpu/channel_layers.hpp"

namespace pumice::detail::sycl_target {

void run(const Stream& stream, const ChannelsJob& job) { run_plain_channel_layers(stream, job); }

}  // namespace pumice::detail::sycl_target
