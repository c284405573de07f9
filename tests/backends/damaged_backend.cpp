#include "damaged_backend.hpp"

namespace assay::test {
namespace {

class DamagedProgram final : public Program {
 public:
  DamagedProgram(std::unique_ptr<Program> sound, Damage damage)
      : sound_(std::move(sound)), damage_(std::move(damage)) {}

  const Graph& graph() const override { return sound_->graph(); }
  std::span<const Launch> launches() const override { return sound_->launches(); }
  void write(Value input, std::span<const int32_t> elements) override { sound_->write(input, elements); }
  void write(Value input, std::span<const float> elements) override { sound_->write(input, elements); }
  void load(Value parameter, const TensorSource& tensor) override { sound_->load(parameter, tensor); }
  void run(const Extents& extents, Observer* observer) override { sound_->run(extents, observer); }

  std::span<const float> read(Value output) override {
    const std::span<const float> elements = sound_->read(output);
    output_.assign(elements.begin(), elements.end());
    damage_.output(output_);
    return output_;
  }

  std::span<const int32_t> read_integers(Value output) override {
    const std::span<const int32_t> elements = sound_->read_integers(output);
    integers_.assign(elements.begin(), elements.end());
    damage_.integers(integers_);
    return integers_;
  }

  void copy_page(int group, int32_t from, int32_t to) override {
    if (!damage_.skips_page_copies) sound_->copy_page(group, from, to);
  }

 private:
  std::unique_ptr<Program> sound_;
  Damage damage_;
  std::vector<float> output_;
  std::vector<int32_t> integers_;
};

class DamagedBackend final : public Backend {
 public:
  DamagedBackend(std::unique_ptr<Backend> sound, Damage damage)
      : sound_(std::move(sound)), damage_(std::move(damage)) {}

  DeviceInfo info() const override { return sound_->info(); }
  int page_tokens() const override { return sound_->page_tokens(); }
  Footprint footprint(const Graph& graph, const Extents& most) const override {
    return sound_->footprint(graph, most);
  }

  std::unique_ptr<Program> compile(Graph graph, const Capacity& capacity) override {
    Graph changed;
    for (int id = 0; id < graph.size(); ++id) {
      Node node = graph[{id}];
      damage_.op(node.op);
      changed.append(node.op, node.inputs);
    }
    for (const Value output : graph.outputs()) changed.mark_output(output);
    return std::make_unique<DamagedProgram>(sound_->compile(changed, capacity), damage_);
  }

 private:
  std::unique_ptr<Backend> sound_;
  Damage damage_;
};

}  // namespace

std::unique_ptr<Backend> make_damaged_backend(std::unique_ptr<Backend> sound, Damage damage) {
  return std::make_unique<DamagedBackend>(std::move(sound), std::move(damage));
}

}  // namespace assay::test
