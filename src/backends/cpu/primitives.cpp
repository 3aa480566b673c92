#include "kernels/primitives/prefix_sum.hpp"
#include "kernels/primitives/radix_sort.hpp"
#include "kernels/primitives/row_sums.hpp"

namespace pumice::detail::cpu_target {

void run(const Stream& stream, const PrefixSumJob& job) { sum_prefixes_in_chunks(stream, job); }
void run(const Stream& stream, const SortPairsJob& job) { sort_in_chunks(stream, job); }
void run(const Stream& stream, const RowSumJob& job) { sum_rows_in_parts(stream, job); }

}  // namespace pumice::detail::cpu_target
