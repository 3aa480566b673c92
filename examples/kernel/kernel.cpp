// Kernels written once, for any device: `kernel_cpu cpu`, `kernel_cuda cuda:0`, `kernel_sycl
// sycl:0`.

#include <cstdint>
#include <iostream>

#include <pumice/kernel.hpp>
#include <pumice/pumice.hpp>

using pumice::DType;
using pumice::Tensor;
using pumice::kernel::Indexer;
using pumice::kernel::parallel_for;

/// Over a count, with raw pointers.
struct FillWithMultiples {
  std::int64_t* values;
  std::int64_t factor;

  PUMICE_HD void operator()(std::int64_t i) const { values[i] = i * factor; }
};

/// Over an Indexer, with one element of each tensor.
class ScaleAndShift {
 public:
  explicit ScaleAndShift(std::int64_t scale) : scale_(scale) {}

  PUMICE_HD void operator()(std::int64_t value, std::int32_t shift, std::int64_t& out) const {
    out = value * scale_ + shift;
  }

 private:
  std::int64_t scale_;
};

namespace {

using ScaleOperands = Indexer<const std::int64_t, const std::int32_t, std::int64_t>;

constexpr std::int64_t count = 10'000'000;

void report(const char* form, const Tensor& values) {
  std::int64_t i = 0;
  std::int64_t right = 0;
  for (const std::int64_t value : values.to_vector<std::int64_t>())
    right += value == 2 * i++ ? 1 : 0;
  std::cout << form << ": " << right << " of " << values.size() << " values are i * 2\n";
}

void run(pumice::Device device) {
  const Tensor evens = pumice::empty({count}, DType::int64, device);
  parallel_for<FillWithMultiples>(device, count, {}, evens.data<std::int64_t>(), 2);
  report("count", evens);

  // The second kernel runs on another stream, once the event of the first is complete.
  const Tensor zero = pumice::zeros({}, DType::int32, device);
  const Tensor integers = pumice::empty({count}, DType::int64, device);
  const pumice::Event filled =
      parallel_for<FillWithMultiples>(device, count, {}, integers.data<std::int64_t>(), 1);
  {
    const pumice::StreamScope scope{pumice::Stream(device)};
    const Tensor doubled = pumice::empty({count}, DType::int64, device);
    parallel_for<ScaleAndShift>(ScaleOperands(integers, zero, doubled), {filled}, 2).synchronize();
    report("indexer", doubled);
  }

  // A transposed input and a broadcast one, written over every other column of a matrix.
  const Tensor table = pumice::transpose(pumice::reshape(pumice::slice(integers, 0, 0, 6), {3, 2}));
  const Tensor shifts = Tensor::from_vector<std::int32_t>({100, 200, 300}, {3}, device);
  const Tensor matrix = pumice::zeros({2, 6}, DType::int64, device);
  parallel_for<ScaleAndShift>(ScaleOperands(table, shifts, pumice::slice(matrix, 1, {}, {}, 2)), {},
                              10);
  std::cout << matrix << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argc > 1 ? argv[1] : "cpu");
  } catch (const pumice::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
