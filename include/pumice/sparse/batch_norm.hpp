#pragma once

// Private, for the graph: `out = relu(norm(features) + residual)` and its gradients.

#include <optional>

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// As PyTorch's. Each array is floats [channels].
struct BatchNorm {
  std::optional<Tensor> weight{};
  std::optional<Tensor> bias{};
  /// Used unless `training`, and then updated in place.
  std::optional<Tensor> running_mean{};
  std::optional<Tensor> running_variance{};
  /// One int64, to which training adds 1.
  std::optional<Tensor> batches_seen{};
  double momentum = 0.1;
  double epsilon = 1e-5;
  /// Whether to use the statistics of these rows, of which there must be two or more.
  bool training = true;
  bool relu = false;
};

/// The size of what a pass leaves for its gradients.
PUMICE_API std::int64_t batch_norm_state_bytes(std::int64_t channels);

/// Fills `out`, which is contiguous and like `features`, and `state`, which is aligned to 16 bytes.
PUMICE_API void batch_norm(const Tensor& features, const std::optional<Tensor>& residual,
                           const BatchNorm& norm, const Tensor& out, void* state);

/// The output of an earlier pass without a residual, bit for bit.
PUMICE_API Tensor repeat_batch_norm(const Tensor& features, const void* state, bool relu);

/// Where to write those that are wanted. Each is contiguous, and shaped like what it belongs to.
struct BatchNormGradients {
  std::optional<Tensor> features{};
  std::optional<Tensor> residual{};
  std::optional<Tensor> weight{};
  std::optional<Tensor> bias{};
};

/// `rectified` is the pass's output, which is needed only if it had both a ReLU and a residual.
PUMICE_API void batch_norm_gradients(const Tensor& gradient, const Tensor& features, bool relu,
                                     const std::optional<Tensor>& rectified, const void* state,
                                     bool training, const BatchNormGradients& gradients);

}  // namespace pumice::detail
