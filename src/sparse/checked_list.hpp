#pragma once

// A caller's neighbour list: its checks and its edge weights.

#include <optional>
#include <string_view>

#include <pumice/sparse/neighbors.hpp>

#include "sparse/edge_list.hpp"

namespace pumice::detail {

/// A Gathering or a Scattering in one form. Absent tensors are empty.
struct Weighting {
  Weighting(const sparse::Gathering& given)
      : of_input(given.inp_importance), normalize_outputs(given.normalize) {}
  Weighting(const sparse::Scattering& given)
      : of_output(given.out_importance),
        normalize_inputs(given.normalize),
        input_sums(given.inp_importance_sum),
        input_splits(given.inp_row_splits) {}

  Tensor of_input;
  Tensor of_output;
  bool normalize_outputs = false;
  bool normalize_inputs = false;
  Tensor input_sums;
  Tensor input_splits;
};

/// One-dimensional integers, made contiguous in a dtype that IntegerArray reads.
Tensor integer_list(std::string_view op, const char* name, const Stream& stream,
                    const Tensor& given);
/// Contiguous int64, with at least one element.
Tensor split_list(std::string_view op, const char* name, const Stream& stream, const Tensor& given);

/// Throws if the findings hold a fault.
void raise_findings(std::string_view op, const ListFindings& found, const char* outcome = "");

/// Shapes, dtypes and devices are checked on construction. Contents are checked by its kernels.
class CheckedList {
 public:
  /// Without `taps`, the list's kernel index is not read, and it cannot be linked.
  CheckedList(std::string_view op, const Stream& stream, const Tensor& features,
              const sparse::Neighbors& neighbors, std::optional<std::int64_t> taps,
              const Weighting& weighting);

  /// Checks the splits of these outputs, reporting to `findings`. The rows are unusable if those
  /// are bad, which `own`, with nothing found yet, remembers for them. Does not wait.
  ListRows check_splits(const Stream& stream, std::int64_t begin, std::int64_t end,
                        ListFindings* findings, const DeviceFindings& own) const;
  /// `Sum` is what the features are summed in.
  template <class Sum>
  EdgeFactors<Sum> factors() const {
    const auto array = [](const Tensor& list) {
      return FactorArray<Sum>{list.data(), list.dtype()};
    };
    return {array(of_edge_),
            array(weighting_.of_input),
            array(weighting_.of_output),
            weighting_.normalize_outputs,
            array(weighting_.input_sums),
            static_cast<const std::int64_t*>(weighting_.input_splits.data())};
  }

  /// Checks, weighs and chains the edges of these outputs, reporting to `findings`. Does not wait.
  LinkedRows link(const Stream& stream, std::int64_t begin, std::int64_t end,
                  ListFindings* findings) const;

  EdgeList edges;

 private:
  DType weight_dtype_;
  Tensor of_edge_;
  Weighting weighting_;
};

}  // namespace pumice::detail
