#pragma once

#include <pumice/sparse/pooling.hpp>

#include "core/jobs/conv.hpp"

namespace pumice::detail {

class TapTable;

/// `sparse::pool` and then an epilogue. The rows of `out` may have gaps between them.
void pool_into(const Tensor& out, const Tensor& features, const sparse::KernelMap& map,
               sparse::Pooling pooling, const Epilogue& epilogue);
void pool_into(const Tensor& out, const Tensor& features, TapTable& table, sparse::Pooling pooling,
               const Epilogue& epilogue);

/// `sparse::pool_gradient`, where `adjoint` has the table's pairs with their ends swapped. Only a
/// maximum reads the features.
Tensor pool_gradient(const Tensor& features, const Tensor& gradient, TapTable& table,
                     TapTable& adjoint, sparse::Pooling pooling);

/// Gives each voxel its batch's row of `values`.
Tensor spread_batches(const Tensor& values, const sparse::Coordinates& coordinates);

}  // namespace pumice::detail
