// The layers between convolutions. A few lanes hold a row in their registers, so that a norm reads
// it once, in whole vectors.

#include <bit>

#include "backends/cuda/quick_gelu.cuh"
#include "backends/gpu/channel_layers.hpp"

namespace pumice::detail::cuda_target {
namespace {

using Kind = Activation::Kind;

template <class T, int Width>
struct alignas(lesser<int>(sizeof(T) * Width, vector_bytes)) Vector {
  T at[Width];
};

template <class V, class T>
__device__ V load_vector(const T* row, int channel) {
  return *reinterpret_cast<const V*>(row + channel);
}

/// Each row has `1 << lane_bits` lanes, and each lane up to `Count` vectors.
template <class T, int Width, int Count>
__global__ void __launch_bounds__(cuda_block_size)
    map_rows(const __grid_constant__ ChannelsJob job, int lane_bits) {
  using Values = Vector<T, Width>;
  using Floats = Vector<float, Width>;
  const std::int64_t item = std::int64_t{blockIdx.x} * cuda_block_size + threadIdx.x;
  const std::int64_t row = item >> lane_bits;
  const auto channel = [&](int v) {
    return static_cast<int>((v << lane_bits) + (threadIdx.x & ((1 << lane_bits) - 1))) * Width;
  };
  const auto holds = [&](int v) { return row < job.rows && channel(v) < job.channels; };
  follow_previous_kernel();

  Values source[Count] = {};
  Values other[Count] = {};
#pragma unroll
  for (int v = 0; v < Count; ++v) {
    if (!holds(v)) continue;
    source[v] = load_vector<Values>(static_cast<const T*>(job.source) + row * job.source_stride,
                                    channel(v));
    if (job.other == nullptr) continue;
    other[v] =
        load_vector<Values>(static_cast<const T*>(job.other) + row * job.other_stride, channel(v));
  }
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < Count * Width; ++i) {
      if (holds(i / Width)) sum += term(static_cast<float>(source[i / Width].at[i % Width]));
    }
    for (int bit = 0; bit < lane_bits; ++bit) sum += __shfl_xor_sync(~0U, sum, 1 << bit);
    return sum / static_cast<float>(job.channels);
  };
  float mean = 0;
  float factor = 1;
  if (job.norm == RowNorm::standardize) {
    mean = mean_of([](float x) { return x; });
    factor = rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + job.epsilon);
  }

#pragma unroll
  for (int v = 0; v < Count; ++v) {
    if (!holds(v)) continue;
    Floats scale{};
    Floats bias{};
    if (job.scale != nullptr) scale = load_vector<Floats>(job.scale, channel(v));
    if (job.bias != nullptr) bias = load_vector<Floats>(job.bias, channel(v));
    Values out;
#pragma unroll
    for (int c = 0; c < Width; ++c) {
      float x = (static_cast<float>(source[v].at[c]) - mean) * factor;
      if (job.scale != nullptr) x *= scale.at[c];
      if (job.bias != nullptr) x += bias.at[c];
      if (job.other != nullptr) x = job.multiplies ? x * other[v].at[c] : x + other[v].at[c];
      if (job.activation.kind == Kind::relu) x = relu(x);
      if (sizeof(T) == 2 && job.activation.kind == Kind::gelu) x = quick_gelu(x);
      out.at[c] = static_cast<T>(x);
    }
    *reinterpret_cast<Values*>(static_cast<T*>(job.out) + row * job.out_stride + channel(v)) = out;
  }
}

/// False if the rows are too wide, or not whole vectors.
template <class T, int Width>
bool try_map_rows(const Stream& stream, const ChannelsJob& job) {
  const auto is_aligned = [](const void* pointer, std::int64_t stride, std::size_t bytes) {
    return (reinterpret_cast<std::uintptr_t>(pointer) | stride * sizeof(T)) % bytes == 0;
  };
  constexpr std::size_t bytes = Width * sizeof(T);
  const auto vectors = static_cast<unsigned>(job.channels / Width);
  if (job.channels % Width != 0 || vectors > 4 * warp_size ||
      !is_aligned(job.source, job.source_stride, bytes) ||
      !is_aligned(job.out, job.out_stride, bytes) ||
      !is_aligned(job.other, job.other_stride, bytes) || !is_aligned(job.scale, 0, vector_bytes) ||
      !is_aligned(job.bias, 0, vector_bytes)) {
    return false;
  }
  const bool is_wide = vectors > 2 * warp_size;
  const int lane_bits = std::bit_width(ceil_div(vectors, is_wide ? 4U : 2U) - 1);
  const std::int64_t blocks = ceil_div(job.rows << lane_bits, cuda_block_size);
  if (is_wide) {
    launch_overlapping<map_rows<T, Width, 4>>(stream, blocks, cuda_block_size, job, lane_bits);
  } else {
    launch_overlapping<map_rows<T, Width, 2>>(stream, blocks, cuda_block_size, job, lane_bits);
  }
  return true;
}

}  // namespace

void run(const Stream& stream, const ChannelsJob& job) {
  const Kind kind = job.activation.kind;
  const bool is_common = (job.norm == RowNorm::none || job.norm == RowNorm::standardize) &&
                         (job.other == nullptr || job.other_step == 1) &&
                         (kind == Kind::none || kind == Kind::relu ||
                          (kind == Kind::gelu && itemsize(job.dtype) == 2));
  visit_one_of<Float16, BFloat16, float>(job.dtype, [&]<class T>() {
    if (is_common && (try_map_rows<T, vector_bytes / sizeof(T)>(stream, job) ||
                      try_map_rows<T, 4>(stream, job))) {
      return;
    }
    run_plain_channel_layers(stream, job);
  });
}

}  // namespace pumice::detail::cuda_target
