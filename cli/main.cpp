// Parses the command line, and turns every failure into one line and an exit status.

#include <csignal>
#include <cstdio>
#include <new>

#include <CLI/CLI.hpp>

#include <pumice/io/formats.hpp>
#include <pumice/model.hpp>

#include "commands.hpp"
#include "python_commands.hpp"
#include "report.hpp"

namespace pumice::cli {
namespace {

constexpr int failure = 1;
constexpr int misuse = 2;
constexpr const char* class_group = "CLASS OPTIONS";
constexpr const char* folder_group = "FOLDER OPTIONS";

[[noreturn]] void print_cmake_folder() {
  throw CLI::CallForVersion((installation_folder() / "lib/cmake/pumice").string(), 0);
}

[[noreturn]] void print_pkg_config_folder() {
  throw CLI::CallForVersion((installation_folder() / "lib/pkgconfig").string(), 0);
}

class Parser {
 public:
  Parser() : app_("Runs sparse 3D networks on point clouds, on CPU, CUDA and SYCL.", "pumice") {
    app_.set_version_flag("--version", "pumice " PUMICE_VERSION);
    app_.add_flag_callback("--cmake-dir", print_cmake_folder,
                           "Print the CMake package's folder, for -Dpumice_DIR");
    app_.add_flag_callback("--pkg-config-dir", print_pkg_config_folder,
                           "Print the folder of pumice.pc, for PKG_CONFIG_PATH");
    app_.require_subcommand(0, 1);
#if CLI11_VERSION_MAJOR > 2 || CLI11_VERSION_MINOR >= 6
    app_.get_formatter()->enable_footer_formatting(false);
#endif
    app_.footer(
        "Example:\n  pumice init minkunet -o net.safetensors\n"
        "  pumice run net.safetensors scan.bin -o out.ply --png out.png\n\n"
        "'pumice COMMAND --help' describes each command.");
    add_run();
    add_evaluate();
    add_info();
    add_convert();
    for (const auto& [name, summary] : python_commands) app_.add_subcommand(name, summary);
    add_init();
    add_bench();
    add_command("devices", devices, "List the devices, and say why any back end is missing",
                "pumice devices --json");
  }

  int execute(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      const std::string name = chosen.empty() ? "" : chosen[0]->get_name() + " ";
      std::string message = error.what();
      if (message.starts_with("pumice: ")) message.erase(0, message.find(' ') + 1);
      print_error(message + "; see 'pumice " + name + "--help'");
      return misuse;
    }
    if (!app_.get_subcommands().empty()) return 0;
    std::fputs(app_.help().c_str(), stderr);
    return misuse;
  }

 private:
  CLI::App& add_command(const char* name, void (*action)(const Arguments&), const char* summary,
                        const std::string& example) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.footer("Example:\n  " + example);
    command.add_flag("--json", arguments_.json, "Print the report as JSON");
    command.callback([this, action] { action(arguments_); });
    return command;
  }

  static CLI::Option* add_text(CLI::App& command, const char* name, std::string& value,
                               const char* kind, const std::string& help) {
    return command.add_option(name, value, help)->type_name(kind);
  }

  static void add_count(CLI::App& command, const char* name, int& value, int least, int most,
                        const char* help) {
    command.add_option(name, value, help)
        ->type_name("N")
        ->check(CLI::Range(least, most).description(""));
  }

  void add_threads(CLI::App& command) {
    add_count(command, "--threads", arguments_.threads, 1, 1024,
              "The number of CPU threads (default: all)");
  }

  void add_compute_options(CLI::App& command) {
    add_text(command, "--device", arguments_.device, "NAME",
             "cpu, cuda:N or sycl:N (default: a GPU if there is one)");
    add_text(command, "--dtype", arguments_.dtype, "TYPE",
             "The precision: float32 (the default), tf32, float16 or bfloat16");
    add_text(command, "--units", arguments_.units, "UNIT",
             "The cloud's unit: m, ft, us-ft, mm, cm, dm, km, in, yd or a length in metres; "
             "m,ft gives z its own (default: what the file says, else m)");
    add_threads(command);
  }

  void add_read_options(CLI::App& command) {
    const char* group = "READING OPTIONS";
    add_text(command, "--columns", arguments_.columns, "NAMES",
             "The column names, such as _,x,y,z,intensity; _ skips a column")
        ->group(group);
    add_text(command, "--delimiter", arguments_.delimiter, "CHAR",
             "The column separator in a text file: a character, 'tab' or 'space'")
        ->group(group);
    add_text(command, "--decimal", arguments_.decimal, "CHAR",
             "The decimal mark in a text file: '.' or ','")
        ->group(group);
  }

  void add_encoding(CLI::App& command) {
    add_text(command, "--encoding", arguments_.encoding, "NAME",
             "The output's encoding: " + detail::describe_encodings());
  }

  void add_model_and_cloud(CLI::App& command) {
    add_text(command, "MODEL", arguments_.model, "",
             "A model file, or 'aerial' for the included aerial LiDAR classifier")
        ->required()
        ->transform([](const std::string& name) { return detail::locate_model(name).string(); });
    add_text(command, "CLOUD", arguments_.input, "", "A point-cloud file, or a folder of them")
        ->required();
  }

  void add_max_memory(CLI::App& command) {
    command
        .add_option("--max-memory", arguments_.max_memory,
                    "A memory limit, such as 2GB; the cloud is run in tiles that fit")
        ->type_name("SIZE")
        ->check(
            [](const std::string& size) { return size.empty() ? "is empty; give a size" : ""; });
  }

  void add_margins(CLI::App& command) {
    command
        .add_flag("--margins", arguments_.margins,
                  "Treat the files as tiles of one cloud, so that points near an edge "
                  "see the neighbouring files")
        ->group(folder_group);
  }

  void add_classes(CLI::App& command, const char* help) {
    command.add_option("--classes", arguments_.classes, help)
        ->type_name("NAME=CODES")
        ->group(class_group);
  }

  void add_class_options(CLI::App& command) {
    command
        .add_option("--keep", arguments_.keep,
                    "Leave points of these classes as they are, such as 9,17 or water,bridge")
        ->type_name("CLASSES")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->group(class_group);
    add_text(command, "--field", arguments_.field, "NAME",
             "Write the classes to this field (default: classification in LAS and LAZ, "
             "else predicted_class)")
        ->group(class_group);
    command
        .add_flag("--confidence", arguments_.confidence,
                  "Add the field 'confidence': the probability of each point's class")
        ->group(class_group);
    command
        .add_option("--min-confidence", arguments_.min_confidence,
                    "Leave points below this confidence, from 0 to 1, unclassified")
        ->type_name("P")
        ->group(class_group);
    add_classes(command, "Write other codes for these classes, such as vegetation=4 building=1");
  }

  void add_run() {
    CLI::App& command =
        add_command("run", run, "Run a model on a point cloud",
                    "pumice run aerial tile.laz -o out.laz --png out.png\n"
                    "  pumice run aerial tile.laz -o out.laz --keep water,bridge --confidence\n"
                    "  pumice run aerial huge.laz -o out.laz --max-memory 2GB\n"
                    "  pumice run aerial survey/ -o classified/ --margins --resume\n"
                    "  pumice run detector.safetensors scan.bin -o boxes.csv --png boxes.png");
    add_model_and_cloud(command);
    add_text(
        command, "-o,--output", arguments_.output, "FILE",
        "The output file, or folder if CLOUD is a folder. A point-cloud file gets the input points "
        "with their predicted classes; a detector's .csv or .json file gets its boxes; a .npy file "
        "gets each point's scores; a .npz file gets all of the model's outputs")
        ->required();
    add_text(command, "--png", arguments_.png, "FILE",
             "Also save a top-down picture of the classes or the boxes");
    add_max_memory(command);
    add_encoding(command);
    add_compute_options(command);
    add_class_options(command);
    add_text(command, "--format", arguments_.format, "EXT",
             "The output format, such as laz (default: the same as the input; csv for boxes)")
        ->group(folder_group);
    add_margins(command);
    command.add_flag("--resume", arguments_.resume, "Skip files whose output is up to date")
        ->group(folder_group);
    add_read_options(command);
  }

  void add_evaluate() {
    CLI::App& command =
        add_command("evaluate", evaluate, "Score a model against the classes that files have",
                    "pumice evaluate aerial tile.laz --png mistakes.png\n"
                    "  pumice evaluate aerial survey/ --margins --json");
    add_model_and_cloud(command);
    add_text(command, "--png", arguments_.png, "FILE",
             "Also save a top-down picture of the mistakes");
    add_max_memory(command);
    add_compute_options(command);
    add_text(command, "--truth", arguments_.truth, "FIELD",
             "The field with the true classes (default: classification, class or label)")
        ->group(class_group);
    add_classes(command, "The true codes of these classes, such as ground=2,8 building=6,17");
    add_margins(command);
    add_read_options(command);
  }

  void add_info() {
    CLI::App& command = add_command("info", info, "Describe a point cloud or a model",
                                    "pumice info scan.bin --json");
    add_text(command, "FILE", arguments_.input, "", "A point-cloud or model file")->required();
    add_threads(command);
    add_read_options(command);
  }

  void add_convert() {
    CLI::App& command = add_command("convert", convert, "Convert a point cloud to another format",
                                    "pumice convert scan.bin scan.ply");
    add_text(command, "IN", arguments_.input, "", "A point-cloud file")->required();
    add_text(command, "OUT,-o,--output", arguments_.output, "",
             "The output file; its extension selects the format")
        ->required();
    add_encoding(command);
    add_threads(command);
    add_read_options(command);
  }

  void add_init() {
    CLI::App& command = add_command("init", init, "Write an untrained model with random weights",
                                    "pumice init minkunet -o net.safetensors");
    add_text(command, "NETWORK", arguments_.architecture, "", "The architecture: minkunet")
        ->required();
    add_text(command, "-o,--output", arguments_.output, "FILE", "The model file to write")
        ->required();
    command.add_option("--seed", arguments_.seed, "The random seed for the weights (default: 0)")
        ->type_name("N");
  }

  void add_bench() {
    CLI::App& command = add_command("bench", bench, "Time a model, from points and from voxels",
                                    "pumice bench scan.bin --device cuda --dtype float16");
    command
        .add_option("FILES", arguments_.files,
                    "A model (default: MinkUNet) and a cloud (default: a generated scan)")
        ->type_name("");
    add_count(command, "--runs", arguments_.runs, 1, 1'000'000,
              "The number of timed runs (default: 10)");
    add_count(command, "--warmup", arguments_.warmups, 0, 1'000'000,
              "The number of untimed warm-up runs (default: 2)");
    command.add_flag("--live", arguments_.live,
                     "Also time the call for live frames, and show its memory");
    add_compute_options(command);
    add_read_options(command);
  }

  CLI::App app_;
  Arguments arguments_;
};

}  // namespace
}  // namespace pumice::cli

int main(int count, char** words) {
  using namespace pumice::cli;
  // Exceeding the file size limit should give a write error, not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    hand_over_to_python(count, words);
    const int status = Parser().execute(count, words);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    print_error("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return failure;
}
