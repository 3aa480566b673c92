// Runs a model on a point cloud, and counts the points of each class.

#include <iostream>
#include <map>

#include <pumice/pumice.hpp>

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: run_model MODEL CLOUD [DEVICE]\n";
    return 2;
  }
  const pumice::Model model = pumice::Model::load(argv[1]);
  const pumice::Runner runner(model, argc == 4 ? argv[3] : pumice::best_device());
  const pumice::Prediction prediction = runner.run(pumice::read_cloud(argv[2]));

  std::map<int, std::int64_t> counts;
  for (const int index : prediction.classes().to_vector<int>()) ++counts[index];
  for (int index = 0; const std::string& name : model.class_names()) {
    std::cout << name << ": " << counts[index++] << '\n';
  }
  return 0;
} catch (const pumice::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
