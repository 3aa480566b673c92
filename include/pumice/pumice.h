/* Pumice's C API, in C99: loads a model, and runs it on a sensor's frames.
 *
 * A zeroed struct holds the defaults. No function keeps a pointer that it is given, but for the
 * stream and the log callback. Any thread may call any function; a runner takes one frame at a
 * time.
 */

#ifndef PUMICE_PUMICE_H
#define PUMICE_PUMICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum pumice_status {
  PUMICE_OK = 0,
  PUMICE_ERROR_ARGUMENT = 1,      /* A wrong option, layout or field, or a null pointer. */
  PUMICE_ERROR_FILE = 2,          /* A model that cannot be read or understood. */
  PUMICE_ERROR_DEVICE = 3,        /* A device that is missing or has failed. */
  PUMICE_ERROR_OUT_OF_MEMORY = 4, /* The runner stays usable. */
  PUMICE_ERROR_INTERNAL = 5       /* A fault in Pumice. */
} pumice_status;

/* Such as "0.1.0". */
const char* pumice_version(void);
/* One line on this thread's latest error, valid until its next one. Never null. */
const char* pumice_last_error(void);

typedef enum pumice_log_level { PUMICE_LOG_WARNING = 1, PUMICE_LOG_ERROR = 2 } pumice_log_level;
typedef void (*pumice_log_callback)(pumice_log_level level, const char* message, void* user);
/* The callback gets each error, and each runner's doubts about its frames, once for each kind. It
 * runs on the thread that made the call. With none, which is the default, nothing is printed. */
void pumice_set_log_callback(pumice_log_callback callback, void* user);

/* Models. Their strings last as long as they do. */

typedef struct pumice_model pumice_model;

/* Takes a file, or the name of a model that comes with Pumice: "aerial". */
pumice_status pumice_model_load(const char* path, pumice_model** model);
pumice_status pumice_model_from_bytes(const void* bytes, size_t size, pumice_model** model);
/* Takes null too. Its runners keep working. */
void pumice_model_free(pumice_model* model);

/* Whether it gives boxes. */
bool pumice_model_detects(const pumice_model* model);
/* The scores for each point. 0 if it gives only boxes. */
size_t pumice_model_score_count(const pumice_model* model);
size_t pumice_model_class_count(const pumice_model* model);
/* Null for an index past the last. */
const char* pumice_model_class_name(const pumice_model* model, size_t index);
/* The fields that a frame needs besides x, y and z. */
size_t pumice_model_field_count(const pumice_model* model);
const char* pumice_model_field_name(const pumice_model* model, size_t index);

/* Runners. */

typedef struct pumice_runner pumice_runner;

typedef struct pumice_runner_options {
  /* The most points in a frame. It has no default. */
  size_t max_points;
  /* "cpu", "cuda:N", "sycl:N" or "best". Null is "cpu". */
  const char* device;
  /* "float32", "tf32", "float16" or "bfloat16". Null is "float32". */
  const char* precision;
  /* A cudaStream_t, which must outlive the runner, or a pointer to a sycl::queue. With null, the
   * runner makes its own, and waits for it after each frame. For CUDA's default stream, give
   * cudaStreamLegacy. */
  void* stream;
  /* The CPU threads for each frame, the caller's among them. 0 is OpenMP's number. */
  int threads;
  /* The bytes to set aside on the device, apart from the model. 0 takes enough for a frame whose
   * points all lie apart, which is more than a sensor's frames need. */
  size_t memory;
  /* A point is skipped unless its distance from the origin, in metres, is from the one to the
   * other. A `max_range` of 0 is no limit. */
  double min_range;
  double max_range;
} pumice_runner_options;

/* Warms up, which takes as long as several frames. After that a frame takes no new memory from the
 * system or the driver. Call it on the thread that will run the frames. */
pumice_status pumice_runner_create(const pumice_model* model, const pumice_runner_options* options,
                                   pumice_runner** runner);
/* Takes null too. */
void pumice_runner_free(pumice_runner* runner);

/* The numbers are those of ROS's PointField. */
enum {
  PUMICE_INT8 = 1,
  PUMICE_UINT8 = 2,
  PUMICE_INT16 = 3,
  PUMICE_UINT16 = 4,
  PUMICE_INT32 = 5,
  PUMICE_UINT32 = 6,
  PUMICE_FLOAT32 = 7,
  PUMICE_FLOAT64 = 8,
  PUMICE_INT64 = 9,
  PUMICE_UINT64 = 10
};

/* One value of each point. It need not be aligned. */
typedef struct pumice_field {
  const char* name;
  uint32_t offset;
  uint8_t datatype;
} pumice_field;

/* Points as a PointCloud2 message lays them out, with positions in metres. */
typedef struct pumice_frame {
  const void* data;
  size_t data_size;
  const pumice_field* fields;
  size_t field_count;
  uint32_t point_step;
  uint32_t width;
  /* 0 counts as 1. */
  uint32_t height;
  /* 0 if rows have no padding. */
  uint32_t row_step;
  bool is_bigendian;
  /* Whether `data` is in the memory of the runner's device. */
  bool is_on_device;
} pumice_frame;

/* An upright box, in metres, in the frame of the points. */
typedef struct pumice_box {
  /* The centre. */
  float x, y, z;
  /* The size along the heading, across it, and along z. */
  float length, width, height;
  /* The heading, in radians from x towards y. */
  float yaw;
  float score;
  int32_t class_index;
  /* In metres a second, or 0 if the model gives no velocity. */
  float vx, vy;
  /* Always 0. */
  int32_t batch;
} pumice_box;

/* Where the results go. Leave null those that you do not want. Points are in the frame's order. */
typedef struct pumice_outputs {
  /* The points for which the next three have room. */
  size_t point_capacity;
  /* An index into the model's classes, or -1 for a point that was skipped. */
  int32_t* classes;
  /* That class's softmax probability, or NaN. */
  float* confidence;
  /* `pumice_model_score_count` for each point. NaN for one that was skipped. */
  float* scores;
  /* Takes a detector's first boxes, as many as fit. */
  pumice_box* boxes;
  size_t box_capacity;
  /* Whether all of these are in the memory of the runner's device. */
  bool is_on_device;
} pumice_outputs;

typedef struct pumice_report {
  /* Those that are not finite, wild, cropped, or outside the model's own range or cap. */
  size_t skipped_points;
  size_t voxels;
  /* All that were found, which may be more than were written. */
  size_t boxes;
} pumice_report;

/* On return the frame may be reused, and outputs on the host are written. Those on the device are
 * written in the order of the options' stream. `report` may be null. */
pumice_status pumice_runner_run(pumice_runner* runner, const pumice_frame* frame,
                                const pumice_outputs* outputs, pumice_report* report);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
