#include "core/jobs/elementwise.hpp"

#include <algorithm>

#include "backends/cpu/tensor/shortcuts.hpp"
#include "backends/cpu/tensor/tiles.hpp"
#include "backends/cpu/tensor/vector_math.hpp"
#include "backends/cpu/vector_loops.hpp"
#include "core/formulas.hpp"
#include "kernels/families.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr int costly_op_cost = 64;
constexpr int vector_function_cost = 16;

template <Op op, class T>
void apply_formula(char* const* data, std::int64_t count, const void* /*context*/) {
  auto* target = reinterpret_cast<std::conditional_t<is_predicate<op>, Stored<bool>, T>*>(data[0]);
  const auto* a = reinterpret_cast<const T*>(data[1]);
  const auto* b = reinterpret_cast<const T*>(data[is_unary<op> ? 1 : 2]);
  PUMICE_INDEPENDENT
  for (std::int64_t i = 0; i < count; ++i) target[i] = evaluate<op>(a[i], b[i]);
}

template <Op op, class T>
DenseLoop formula_loop() {
  if constexpr (has_kernel<op, T>) {
    return vectorised<apply_formula<op, T>>();
  } else {
    return nullptr;
  }
}

template <class T, int... ops>
DenseLoop formula_loop(Op op, std::integer_sequence<int, ops...> /*every op*/) {
  static const DenseLoop loops[] = {formula_loop<static_cast<Op>(ops), T>()...};
  return loops[static_cast<int>(op)];
}

/// 16-bit floats use the float32 loop, between two casts.
struct ThroughFloats {
  DenseLoop widen;
  TiledLoop compute;
  DenseLoop narrow;  ///< Null if the op gives bool.
  int inputs;

  static void run(char* const* data, std::int64_t count, const void* context) {
    constexpr std::int64_t piece = 512;
    const auto& self = *static_cast<const ThroughFloats*>(context);
    alignas(64) char floats[3][piece * sizeof(float)];
    for (std::int64_t done = 0; done < count; done += piece) {
      const std::int64_t size = std::min(piece, count - done);
      for (int k = 1; k <= self.inputs; ++k) {
        char* const pair[] = {floats[k], data[k] + done * sizeof(Float16)};
        self.widen(pair, size, nullptr);
      }
      char* const all[] = {self.narrow != nullptr ? floats[0] : data[0] + done, floats[1],
                           floats[2]};
      self.compute.loop(all, size, self.compute.context);
      if (self.narrow == nullptr) continue;
      char* const pair[] = {data[0] + done * sizeof(Float16), floats[0]};
      self.narrow(pair, size, nullptr);
    }
  }
};

template <class W>
void choose_words(char* const* data, std::int64_t count, const void* /*context*/) {
  auto* target = reinterpret_cast<W*>(data[0]);
  const auto* condition = reinterpret_cast<const Stored<bool>*>(data[1]);
  const auto* a = reinterpret_cast<const W*>(data[2]);
  const auto* b = reinterpret_cast<const W*>(data[3]);
  PUMICE_INDEPENDENT
  for (std::int64_t i = 0; i < count; ++i) {
    const W if_true = a[i];
    const W if_false = b[i];
    target[i] = condition[i] != 0 ? if_true : if_false;
  }
}

}  // namespace

void run(const Stream& /*stream*/, const ElementwiseJob& job) {
  const OpTraits& traits = traits_of(job.op);
  const int bytes = itemsize(job.dtype);
  TiledLoop work{
      .loop = visit_stored(job.dtype,
                           [&]<class T>() { return formula_loop<Computed<T>>(job.op, EveryOp()); }),
      .cost = traits.cost == Cost::costly ? costly_op_cost : (traits.inputs + 1) * bytes};
  ShortcutState state{work.loop, {}};
  if (const std::optional<TiledLoop> shortcut = find_shortcut(job, state)) {
    work = *shortcut;
  } else if (traits.cost == Cost::costly && is_floating(job.dtype)) {
    const DenseLoop loop = vector_math_loop(job.op, bytes < 4 ? DType::float32 : job.dtype);
    if (loop != nullptr) work = {loop, nullptr, vector_function_cost};
  }
  ThroughFloats halves{};
  if (is_floating(job.dtype) && bytes == sizeof(Float16)) {
    halves = {cast_loop(DType::float32, job.dtype), work,
              traits.gives_bool ? nullptr : cast_loop(job.dtype, DType::float32), traits.inputs};
    work = {ThroughFloats::run, &halves, 2 * work.cost};
  }
  run_tiled(work, job.target,
            {SizedInput{job.a, bytes}, SizedInput{job.b, traits.inputs == 2 ? bytes : 0}});
}

void run(const Stream& /*stream*/, const WhereJob& job) {
  const int bytes = itemsize(job.target.dtype());
  const DenseLoop loop = visit_word(bytes, []<class W>() { return vectorised<choose_words<W>>(); });
  run_tiled({.loop = loop, .cost = 3 * bytes}, job.target,
            {SizedInput{{&job.condition}, 1}, SizedInput{job.a, bytes}, SizedInput{job.b, bytes}});
}

}  // namespace pumice::detail::cpu_target
