#include <pumice/pumice.h>

#include <array>
#include <mutex>
#include <set>

#include <pumice/live.hpp>

#include "core/fail.hpp"
#include "io/text.hpp"

struct pumice_model {
  pumice::Model model;
};

struct pumice_runner {
  pumice::LiveRunner runner;
  std::mutex mutex{};
  /// The start of each warning that has been logged, up to its first number.
  std::set<std::string> warned{};
};

namespace {

using namespace pumice;
using detail::fail;

static_assert(sizeof(pumice_box) == sizeof(Box) && offsetof(pumice_box, vx) == offsetof(Box, vx));

/// Fixed in size, so that reporting a lack of memory needs none.
thread_local std::array<char, 1024> last_error{};

struct Logger {
  pumice_log_callback callback = nullptr;
  void* user = nullptr;
};
std::mutex logger_mutex;
Logger logger;

void log(pumice_log_level level, const char* message) {
  std::unique_lock lock(logger_mutex);
  const Logger chosen = logger;
  lock.unlock();
  if (chosen.callback != nullptr) chosen.callback(level, message, chosen.user);
}

pumice_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::value:
    case ErrorKind::type:
    case ErrorKind::index: return PUMICE_ERROR_ARGUMENT;
    case ErrorKind::file: return PUMICE_ERROR_FILE;
    case ErrorKind::device: return PUMICE_ERROR_DEVICE;
    case ErrorKind::out_of_memory: return PUMICE_ERROR_OUT_OF_MEMORY;
  }
  return PUMICE_ERROR_INTERNAL;
}

pumice_status report_error(pumice_status status, std::string_view message) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  log(PUMICE_LOG_ERROR, last_error.data());
  return status;
}

/// No exception may cross into C.
template <class Work>
pumice_status guarded(const Work& work) {
  try {
    work();
    return PUMICE_OK;
  } catch (const Error& error) {
    return report_error(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return report_error(PUMICE_ERROR_OUT_OF_MEMORY, "out of memory on the host");
  } catch (const std::exception& error) {
    return report_error(PUMICE_ERROR_INTERNAL, error.what());
  }
}

template <class T>
T* not_null(const char* name, T* pointer) {
  if (pointer == nullptr) fail(ErrorKind::value, name, " is null");
  return pointer;
}

/// A handle is null after a failure.
template <class Handle, class Make>
pumice_status create(const char* name, Handle** handle, const Make& make) {
  return guarded([&] {
    *not_null(name, handle) = nullptr;
    *handle = new Handle{make()};
  });
}

const char* name_at(const std::vector<std::string>& names, std::size_t index) {
  return index < names.size() ? names[index].c_str() : nullptr;
}

LiveOptions live_options(const pumice_runner_options& given) {
  LiveOptions options{.threads = given.threads,
                      .memory = static_cast<std::int64_t>(given.memory),
                      .min_range = given.min_range};
  if (given.max_range != 0) options.max_range = given.max_range;
  if (given.device != nullptr) {
    options.device = std::string_view(given.device) == "best" ? best_device() : given.device;
  }
  if (given.precision != nullptr) options.precision = detail::parse_precision(given.precision);
  if (given.stream != nullptr) options.stream = Stream::adopt(options.device, given.stream);
  return options;
}

FrameField frame_field(const pumice_field& field) {
  constexpr std::array dtypes{DType::int8,  DType::uint8,  DType::int16,   DType::uint16,
                              DType::int32, DType::uint32, DType::float32, DType::float64,
                              DType::int64, DType::uint64};
  const char* name = not_null("a field's name", field.name);
  if (field.datatype < 1 || field.datatype > dtypes.size()) {
    fail(ErrorKind::type, "the field ", detail::in_quotes(name), " has the datatype ",
         int{field.datatype}, "; expected 1 to ", dtypes.size());
  }
  return {name, field.offset, dtypes[field.datatype - 1]};
}

FrameOutputs frame_outputs(const pumice_outputs& given, const Frame& frame, const Model& model) {
  const auto points = static_cast<std::size_t>(frame.width) * frame.height;
  const bool wants_points =
      given.classes != nullptr || given.confidence != nullptr || given.scores != nullptr;
  if (wants_points && given.point_capacity < points) {
    fail(ErrorKind::value, "point_capacity is ", given.point_capacity, ", but the frame has ",
         points, " points");
  }
  const auto span = [](auto* values, std::size_t count) {
    return std::span(values, values != nullptr ? count : 0);
  };
  // At least one, so that asking a detector for scores is an error.
  const auto channels = std::max<std::size_t>(model.output_channels(), 1);
  return {span(given.classes, points), span(given.confidence, points),
          span(given.scores, points * channels),
          span(reinterpret_cast<Box*>(given.boxes), given.box_capacity), given.is_on_device};
}

void log_new_warnings(pumice_runner& runner, const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    std::unique_lock lock(runner.mutex);
    const bool is_new =
        runner.warned.insert(warning.substr(0, warning.find_first_of("0123456789"))).second;
    lock.unlock();
    if (is_new) log(PUMICE_LOG_WARNING, warning.c_str());
  }
}

}  // namespace

const char* pumice_version(void) { return PUMICE_VERSION; }

const char* pumice_last_error(void) { return last_error.data(); }

void pumice_set_log_callback(pumice_log_callback callback, void* user) {
  const std::scoped_lock lock(logger_mutex);
  logger = {callback, user};
}

pumice_status pumice_model_load(const char* path, pumice_model** model) {
  return create("model", model, [&] { return Model::load(not_null("path", path)); });
}

pumice_status pumice_model_from_bytes(const void* bytes, size_t size, pumice_model** model) {
  return create("model", model, [&] {
    return Model::from_bytes({static_cast<const std::byte*>(not_null("bytes", bytes)), size});
  });
}

void pumice_model_free(pumice_model* model) { delete model; }

bool pumice_model_detects(const pumice_model* model) {
  return model != nullptr && model->model.detects();
}

size_t pumice_model_score_count(const pumice_model* model) {
  return model != nullptr ? model->model.output_channels() : 0;
}

size_t pumice_model_class_count(const pumice_model* model) {
  return model != nullptr ? model->model.class_names().size() : 0;
}

const char* pumice_model_class_name(const pumice_model* model, size_t index) {
  return model != nullptr ? name_at(model->model.class_names(), index) : nullptr;
}

size_t pumice_model_field_count(const pumice_model* model) {
  return model != nullptr ? model->model.required_fields().size() : 0;
}

const char* pumice_model_field_name(const pumice_model* model, size_t index) {
  return model != nullptr ? name_at(model->model.required_fields(), index) : nullptr;
}

pumice_status pumice_runner_create(const pumice_model* model, const pumice_runner_options* options,
                                   pumice_runner** runner) {
  return create("runner", runner, [&] {
    const Model& loaded = not_null("model", model)->model;
    const LiveOptions live = live_options(*not_null("options", options));
    LiveRunner made(loaded, static_cast<std::int64_t>(options->max_points), live);
    if (!loaded.is_trained()) {
      log(PUMICE_LOG_WARNING, "the model has random weights, so its results mean nothing");
    }
    return made;
  });
}

void pumice_runner_free(pumice_runner* runner) { delete runner; }

pumice_status pumice_runner_run(pumice_runner* runner, const pumice_frame* frame,
                                const pumice_outputs* outputs, pumice_report* report) {
  return guarded([&] {
    if (report != nullptr) *report = {};
    const LiveRunner& live = not_null("runner", runner)->runner;
    if (not_null("frame", frame)->field_count > 0) not_null("fields", frame->fields);
    std::vector<FrameField> fields;
    for (const pumice_field& field : std::span(frame->fields, frame->field_count)) {
      fields.push_back(frame_field(field));
    }
    const Frame given{.data = {static_cast<const std::byte*>(frame->data), frame->data_size},
                      .fields = fields,
                      .point_step = frame->point_step,
                      .width = frame->width,
                      .height = std::max<std::int64_t>(frame->height, 1),
                      .row_step = frame->row_step,
                      .is_bigendian = frame->is_bigendian,
                      .is_on_device = frame->is_on_device};
    const FrameReport found =
        live.run(given, frame_outputs(*not_null("outputs", outputs), given, live.model()));
    if (report != nullptr) {
      *report = {static_cast<size_t>(found.skipped_points), static_cast<size_t>(found.voxels),
                 static_cast<size_t>(found.boxes)};
    }
    log_new_warnings(*runner, found.warnings);
  });
}
