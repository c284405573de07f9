#pragma once

#include <fmt/core.h>

#include <bit>
#include <functional>

#include "measure/fake_device.hpp"
#include "models/decoder.hpp"

namespace assay::test {

// One layer of 5 matrices of 8 x 8 and 2 of 4 x 8, with 3 gains and a tied table of 32 x 8, all in BF16.
inline constexpr int64_t kMatrixWeights = 5 * 64 + 2 * 32;
inline constexpr int64_t kWeightBytes = 2 * (kMatrixWeights + 3 * 8 + 32 * 8);
inline constexpr int64_t kKvBytesPerToken = 2 * 4 * 2;

inline ModelFiles one_layer_model(std::string_view family = R"("llama")") {
  return {ConfigFile::parse(fmt::format(R"({{"model_type": {}, "num_hidden_layers": 1, "hidden_size": 8,
      "num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 8, "vocab_size": 32,
      "max_position_embeddings": 200, "tie_word_embeddings": true, "torch_dtype": "bfloat16"}})",
                                        family),
                            "config.json")};
}

// The reference back end with a clock that its programs move: a microsecond per token, before the first
// launch.
class RecordingDevice : public FakeDevice {
 public:
  static constexpr int64_t kLoadedBytes = 5000;
  int64_t computed_tokens = 0;
  int loads = 0;
  int64_t page_scale = 1;  // Makes pages seem larger to the engine's budget.
  bool flips_a_decode_bit = false;
  // What else moves the clock: each launch, and the reading of the logits.
  std::function<int(const Launch&)> launch_us = [](const Launch& /*launch*/) { return 0; };
  int read_us = 0;

  Footprint footprint(const Graph& graph, const Extents& most) const override {
    Footprint footprint = FakeDevice::footprint(graph, most);
    for (int64_t& bytes : footprint.page_bytes) bytes *= page_scale;
    return footprint;
  }
  std::unique_ptr<Program> compile(Graph graph, const Capacity& capacity) override {
    ++loads;
    now += std::chrono::seconds(2);
    resident_bytes += kLoadedBytes;
    return std::make_unique<RecordingProgram>(FakeDevice::compile(std::move(graph), capacity), *this);
  }

 private:
  class RecordingProgram : public Program, private Observer {
   public:
    RecordingProgram(std::unique_ptr<Program> inner, RecordingDevice& device)
        : inner_(std::move(inner)), device_(device) {}

    const Graph& graph() const override { return inner_->graph(); }
    std::span<const Launch> launches() const override { return inner_->launches(); }
    void write(Value input, std::span<const int32_t> elements) override { inner_->write(input, elements); }
    void write(Value input, std::span<const float> elements) override { inner_->write(input, elements); }
    void load(Value parameter, const TensorSource& tensor) override { inner_->load(parameter, tensor); }
    std::span<const int32_t> read_integers(Value output) override { return inner_->read_integers(output); }
    void copy_page(int group, int32_t from, int32_t to) override { inner_->copy_page(group, from, to); }

    void run(const Extents& extents, Observer* observer) override {
      tokens_ = extents.tokens;
      observer_ = observer;
      device_.computed_tokens += extents.tokens;
      device_.now += std::chrono::microseconds(extents.tokens);
      inner_->run(extents, this);
    }
    std::span<const float> read(Value output) override {
      device_.now += std::chrono::microseconds(device_.read_us);
      const std::span<const float> elements = inner_->read(output);
      if (!device_.flips_a_decode_bit || tokens_ > 1) return elements;
      flipped_.assign(elements.begin(), elements.end());
      flipped_[0] = std::bit_cast<float>(std::bit_cast<uint32_t>(flipped_[0]) ^ 1U);
      return flipped_;
    }

   private:
    void before(const Launch& launch) override {
      if (observer_ != nullptr) observer_->before(launch);
      device_.now += std::chrono::microseconds(device_.launch_us(launch));
    }
    void after(const Launch& launch, Program& program) override {
      if (observer_ != nullptr) observer_->after(launch, program);
    }

    std::unique_ptr<Program> inner_;
    RecordingDevice& device_;
    Observer* observer_ = nullptr;
    int64_t tokens_ = 0;
    std::vector<float> flipped_;
  };
};

}  // namespace assay::test
