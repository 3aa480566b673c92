#include "model/prediction.hpp"

#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "io/numpy/npz_writer.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/rows.hpp"

namespace pumice {
namespace detail {
namespace {

Prediction picked_from_scores(const Prediction& prediction, bool with_confidence) {
  const Tensor& scores = prediction.scores;
  const std::int64_t classes = prediction.class_channels;
  if (scores.ndim() != 2 || classes < 1 || classes > scores.shape(1)) {
    fail(ErrorKind::value, with_confidence ? "confidence" : "classes", ": the scores have shape ",
         scores.shape(), "; expected [rows, channels], the first ", classes, " of them classes",
         prediction.picked_classes ? "; ask the run for the confidence too" : "");
  }
  Prediction picked;
  pick_classes(picked, slice(scores, 1, 0, classes), with_confidence);
  return picked;
}

}  // namespace

void pick_classes(Prediction& prediction, const Tensor& scores, bool with_confidence) {
  const Tensor floats = with_dense_rows(scores.astype(DType::float32));
  const Shape rows{floats.shape(0)};
  const Tensor classes = empty(rows, DType::int32, floats.device());
  const Tensor confidence =
      with_confidence ? empty(rows, DType::float32, floats.device()) : Tensor();
  for_each_item(op_stream("classes", floats), classes.size(),
                PickClasses{row_array<const float>(floats), static_cast<int>(floats.shape(1)),
                            classes.data<std::int32_t>(), confidence.data<float>()});
  prediction.picked_classes = classes;
  if (with_confidence) prediction.picked_confidence = confidence;
}

}  // namespace detail

Tensor Prediction::classes() const {
  if (picked_classes) return picked_classes->to(Device());
  return detail::picked_from_scores(*this, false).picked_classes.value().to(Device());
}

Tensor Prediction::confidence() const {
  if (picked_confidence) return picked_confidence->to(Device());
  return detail::picked_from_scores(*this, true).picked_confidence.value().to(Device());
}

void write_npz(OutputFile& file, const Prediction& prediction) {
  if (prediction.picked_classes) {
    detail::fail(ErrorKind::value,
                 "write_npz: the run gave only classes; run it without `classes_only`");
  }
  detail::NamedTensors arrays;
  for (const ModelOutput& output : prediction.outputs) {
    arrays.emplace_back(output.name, output.values);
    if (output.coordinates)
      arrays.emplace_back(output.name + ".coordinates", output.coordinates->indices());
  }
  detail::write_npz_arrays(file, arrays);
}

}  // namespace pumice
