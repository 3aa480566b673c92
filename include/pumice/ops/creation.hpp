#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <pumice/ops/operand.hpp>

// Ops that make a new, contiguous tensor.
namespace pumice {

/// A number that an integer dtype cannot hold is an error; a fraction is dropped.
PUMICE_API Tensor full(const Shape& shape, Scalar value, DType dtype = DType::float32,
                       Device device = {});
PUMICE_API Tensor ones(const Shape& shape, DType dtype = DType::float32, Device device = {});
/// Ones on diagonal `k`; a positive `k` is above the main one.
PUMICE_API Tensor eye(std::int64_t rows, std::int64_t columns, std::int64_t k = 0,
                      DType dtype = DType::float32, Device device = {});
/// `start + i * step`, up to but not including `stop`. By default int64, or float64 if any argument
/// is a float.
PUMICE_API Tensor arange(Scalar start, Scalar stop, Scalar step = 1,
                         std::optional<DType> dtype = {}, Device device = {});
/// `count` evenly spaced values, both ends included.
PUMICE_API Tensor linspace(double start, double stop, std::int64_t count,
                           DType dtype = DType::float64, Device device = {});

/// Joins along an existing axis, promoting to one dtype.
PUMICE_API Tensor concatenate(const std::vector<Tensor>& tensors, int axis = 0);
/// Joins tensors of one shape along a new axis.
PUMICE_API Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);

/// Zeroes what is below diagonal `k` in each matrix of the last two axes.
PUMICE_API Tensor triu(const Tensor& a, std::int64_t k = 0);
/// Zeroes what is above diagonal `k`.
PUMICE_API Tensor tril(const Tensor& a, std::int64_t k = 0);
/// (upper, lower) in one pass. Upper is `triu(a, k)`; lower keeps what is below diagonal `k`, and
/// has ones on it.
PUMICE_API std::pair<Tensor, Tensor> triul(const Tensor& a, std::int64_t k = 0);

}  // namespace pumice
