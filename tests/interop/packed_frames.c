/* Usage: packed_frames MODEL DEVICE SCAN.bin
 *
 * Compiles as C99 and as C++17. Two threads pack the scan in a sensor's way each, and write what
 * they get to "22.out" and "26.out": a detector's boxes, or else the classes. Messages go to
 * stdout.
 */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pumice/pumice.h>

enum { max_points = 130000, max_boxes = 1000 };

static pumice_model* model;
static pumice_runner_options options;
static float scan[max_points][4];

static void require(bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s; the last error: %s\n", what, pumice_last_error());
  exit(1);
}

static void require_error(pumice_status status, pumice_status expected, const char* cause) {
  require(status == expected && strstr(pumice_last_error(), cause) != NULL, cause);
}

static void print_message(pumice_log_level level, const char* message, void* stream) {
  fprintf((FILE*)stream, "%s: %s\n", level == PUMICE_LOG_ERROR ? "error" : "warning", message);
}

static void* run_frames(void* point_step) {
  const uint32_t step = *(uint32_t*)point_step;
  const uint32_t first = step - 21;
  pumice_field fields[] = {{"x", first, PUMICE_FLOAT32},
                           {"y", first + 4, PUMICE_FLOAT32},
                           {"z", first + 8, PUMICE_FLOAT32},
                           {"ring", first + 12, PUMICE_UINT16},
                           {"intensity", first + 14, PUMICE_FLOAT32}};
  const size_t count = options.max_points;
  char* bytes = (char*)calloc(count, step);
  for (size_t i = 0; i < count; ++i) {
    memcpy(bytes + i * step + first, scan[i], 12);
    memcpy(bytes + i * step + first + 14, scan[i] + 3, 4);
  }
  const pumice_frame frame = {bytes, count * step, fields, 5, step, (uint32_t)count, 1,
                              0,     false,        false};

  const bool detects = pumice_model_detects(model);
  void* results = detects ? malloc(max_boxes * sizeof(pumice_box)) : malloc(count * 4);
  pumice_outputs outputs = {count, NULL, NULL, NULL, NULL, max_boxes, false};
  if (detects) {
    outputs.boxes = (pumice_box*)results;
  } else {
    outputs.classes = (int32_t*)results;
  }

  pumice_runner* runner = NULL;
  pumice_report report;
  require(pumice_runner_create(model, &options, &runner) == PUMICE_OK, "create");
  fields[3].datatype = 0;
  require_error(pumice_runner_run(runner, &frame, &outputs, NULL), PUMICE_ERROR_ARGUMENT, "'ring'");
  fields[3].datatype = PUMICE_UINT16;
  for (int repeat = 0; repeat < 2; ++repeat) {
    require(pumice_runner_run(runner, &frame, &outputs, &report) == PUMICE_OK, "run");
  }
  pumice_runner_free(runner);

  FILE* file = fopen(step == 22 ? "22.out" : "26.out", "wb");
  require(file != NULL && report.boxes <= max_boxes, "write");
  fwrite(results, detects ? sizeof(pumice_box) : 4, detects ? report.boxes : count, file);
  fclose(file);
  free(results);
  free(bytes);
  return NULL;
}

static void check_errors(void) {
  pumice_model* other = model;
  pumice_runner* runner = NULL;
  pumice_runner_options wrong = options;
  require_error(pumice_model_load("absent", &other), PUMICE_ERROR_FILE, "absent");
  require(other == NULL, "a null handle");
  require_error(pumice_model_from_bytes("junk", 4, &other), PUMICE_ERROR_FILE, "");
  require_error(pumice_runner_create(NULL, &options, &runner), PUMICE_ERROR_ARGUMENT,
                "model is null");
  wrong.device = "cuda:99";
  require_error(pumice_runner_create(model, &wrong, &runner), PUMICE_ERROR_DEVICE, "cuda:99");
  wrong.device = NULL;
  wrong.memory = 1;
  require_error(pumice_runner_create(model, &wrong, &runner), PUMICE_ERROR_OUT_OF_MEMORY,
                "'memory'");
  require(pumice_model_class_name(model, pumice_model_class_count(model)) == NULL, "no name");
}

int main(int argc, char** argv) {
  FILE* file = argc == 4 ? fopen(argv[3], "rb") : NULL;
  require(file != NULL, "open the scan");
  options.max_points = fread(scan, sizeof scan[0], max_points, file);
  options.device = argv[2];
  options.threads = 1;
  fclose(file);
  require(pumice_model_load(argv[1], &model) == PUMICE_OK, "load");
  check_errors();

  printf("%s, %zu scores, %zu classes, %zu fields, %s\n", pumice_version(),
         pumice_model_score_count(model), pumice_model_class_count(model),
         pumice_model_field_count(model), pumice_model_class_name(model, 0));
  pumice_set_log_callback(print_message, stdout);
  uint32_t steps[] = {22, 26};
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, run_frames, &steps[i]);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  pumice_model_free(model);
  return 0;
}
