/* Classifies KITTI scans as a robot would its frames, and counts the points of each class. */

#include <stdio.h>

#include <pumice/pumice.h>

#define MAX_POINTS 150000

static const pumice_field fields[] = {{"x", 0, PUMICE_FLOAT32},
                                      {"y", 4, PUMICE_FLOAT32},
                                      {"z", 8, PUMICE_FLOAT32},
                                      {"intensity", 12, PUMICE_FLOAT32}};
static float points[MAX_POINTS][4];
static int32_t classes[MAX_POINTS];

static void print_message(pumice_log_level level, const char* message, void* stream) {
  fprintf(stream, "%s: %s\n", level == PUMICE_LOG_ERROR ? "error" : "warning", message);
}

static bool classify(const pumice_model* model, pumice_runner* runner, const char* path) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) {
    perror(path);
    return false;
  }
  const size_t count = fread(points, sizeof points[0], MAX_POINTS, file);
  fclose(file);

  const pumice_frame frame = {.data = points,
                              .data_size = sizeof points,
                              .fields = fields,
                              .field_count = 4,
                              .point_step = sizeof points[0],
                              .width = (uint32_t)count};
  const pumice_outputs outputs = {.point_capacity = MAX_POINTS, .classes = classes};
  if (pumice_runner_run(runner, &frame, &outputs, NULL) != PUMICE_OK) return false;

  for (size_t index = 0; index < pumice_model_class_count(model); ++index) {
    size_t members = 0;
    for (size_t i = 0; i < count; ++i) members += classes[i] == (int32_t)index;
    printf("%s: %zu\n", pumice_model_class_name(model, index), members);
  }
  return true;
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fputs("usage: live_frames MODEL SCAN.bin...\n", stderr);
    return 2;
  }
  pumice_set_log_callback(print_message, stderr);
  const pumice_runner_options options = {.max_points = MAX_POINTS, .device = "best"};
  pumice_model* model = NULL;
  pumice_runner* runner = NULL;
  bool is_well = pumice_model_load(argv[1], &model) == PUMICE_OK &&
                 pumice_runner_create(model, &options, &runner) == PUMICE_OK;
  for (int i = 2; is_well && i < argc; ++i) is_well = classify(model, runner, argv[i]);
  pumice_runner_free(runner);
  pumice_model_free(model);
  return is_well ? 0 : 1;
}
