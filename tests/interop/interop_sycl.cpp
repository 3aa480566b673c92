#include <pumice/sycl.hpp>

#include "checks.hpp"

namespace pumice::testing {
namespace {

/// The first run, with an open gate, compiles the kernels.
void run_between_kernels(sycl::queue queue, Device device, bool is_gated) {
  const Work work(device);
  Gate gate{!is_gated};
  const sycl::event passed =
      queue.submit([&](sycl::handler& handler) { handler.host_task([&] { gate.pass(); }); });
  auto* features = work.features.data<float>();
  const sycl::event written = queue.parallel_for(
      sycl::range(4), passed, [=](sycl::id<1> i) { features[i] = static_cast<float>(i + 1); });
  const sycl::event done = to_sycl(work.start(from_sycl(queue), from_sycl(written)));
  std::vector<float> values(16);
  sycl::event read = queue.copy(work.results.data<float>(), values.data(), values.size(), done);
  const bool has_waited = gate.has_passed || from_sycl(done).is_complete();
  gate.is_open = true;
  read.wait();
  require(!is_gated || !has_waited, "no call waits");
  Work::check(values);
}

void wait_through_the_queue(sycl::queue queue, Device device) {
  const Tensor ones_there = ones({1 << 22}, DType::float32, device);
  synchronize(device);
  const StreamScope scope(from_sycl(queue));
  for (int i = 0; i < 10; ++i) add(ones_there, 1, ones_there);
  const Event done = current_stream(device).record();
  queue.wait();
  require(done.is_complete(), "waiting for a queue covers our work");
}

void check(Device device) {
  const sycl::device own = static_cast<sycl::queue*>(current_stream(device).native())->get_device();
  for (const sycl::queue& queue :
       {sycl::queue(own), sycl::queue(own, sycl::property::queue::in_order())}) {
    require(from_sycl(queue) == from_sycl(queue) && from_sycl(queue).device() == device,
            "a queue has one stream, on its device");
    for (const bool is_gated : {false, true}) run_between_kernels(queue, device, is_gated);
    wait_through_the_queue(queue, device);
  }
  require(from_sycl(to_sycl(Event())).is_complete(), "a default event is complete");
  try {
    from_sycl(sycl::queue(sycl::context(own), own));
  } catch (const Error& error) {
    return require(std::string(error.what()).find("default context") != std::string::npos,
                   "the error names the context");
  }
  require(false, "another context is refused");
}

}  // namespace
}  // namespace pumice::testing

int main(int argc, char** argv) {
  return pumice::testing::report(argc, argv, pumice::testing::check);
}
