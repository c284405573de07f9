#include "backends/cpu/program.hpp"

#include <cstring>
#include <utility>

#include "backends/cpu/load_weights.hpp"
#include "base/error.hpp"
#include "base/float_mode.hpp"
#include "base/region.hpp"

namespace assay::cpu {
namespace {

class CpuProgram final : public Program {
 public:
  CpuProgram(Graph graph, Capacity capacity, std::shared_ptr<Device> device)
      : graph_(std::move(graph)),
        capacity_(std::move(capacity)),
        device_(std::move(device)),
        plan_(graph_, capacity_.extents, *device_),
        weights_(plan_.weight_bytes, "the weights"),
        arena_(plan_.arena_bytes, "the activations"),
        frame_{.target = device_->target,
               .pool = device_->pool,
               .capacity = capacity_,
               .cache_bytes =
                   std::max(device_->caches.l3_bytes, device_->caches.l2_bytes * device_->pool.threads()),
               .addresses = std::vector<std::byte*>(graph_.size()),
               .panels = std::vector<std::byte*>(graph_.size()),
               .visits = std::vector<Frame::Visit>(device_->pool.threads()),
               .shared_scratch = arena_.data() + plan_.shared_scratch_offset,
               .thread_scratches = arena_.data() + plan_.thread_scratch_offset,
               .thread_scratch_bytes = plan_.thread_scratch_bytes} {
    reserve_pages();
    for (const InputSlot& slot : plan_.inputs) frame_.addresses[slot.input.id] = arena_.data() + slot.offset;
    for (const WeightSlot& slot : plan_.weights) {
      (slot.packing ? frame_.panels : frame_.addresses)[slot.parameter.id] = weights_.data() + slot.offset;
    }
    for (const Launch& launch : plan_.launches) row_symbols_.push_back(row_symbol(graph_, launch));
    next_streaming_.resize(plan_.steps.size());
    for (int64_t i = std::ssize(plan_.steps) - 1; i > 0; --i) {
      next_streaming_[i - 1] = plan_.steps[i]->streams_weights() ? plan_.steps[i].get() : next_streaming_[i];
    }
    std::vector<WeightLoad> loads;
    loads.reserve(plan_.weights.size());
    for (const WeightSlot& slot : plan_.weights) {
      loads.push_back({slot, *graph_[slot.parameter].as<op::Parameter>().tensor});
    }
    load_weights(loads, device_->pool, weights_.data());
  }

  ~CpuProgram() override { device_->pool.forget_expected(); }

  const Graph& graph() const override { return graph_; }
  std::span<const Launch> launches() const override { return plan_.launches; }

  void write(Value input, std::span<const int32_t> elements) override {
    write_as(DType::i32, input, elements);
  }
  void write(Value input, std::span<const float> elements) override { write_as(DType::f32, input, elements); }

  void load(Value parameter, const TensorSource& tensor) override {
    require_loadable(graph_, parameter, tensor);
    std::vector<WeightLoad> loads;
    for (const WeightSlot& slot : plan_.weights) {
      if (slot.parameter == parameter) loads.push_back({slot, tensor});
    }
    device_->pool.forget_expected();
    load_weights(loads, device_->pool, weights_.data());
  }

  void run(const Extents& extents, Observer* observer) override {
    require_capacity(extents, capacity_.extents);
    const DefaultFloatMode mode;
    frame_.extents = extents;
    place_activations(plan_.activations.for_run(extents));
    finished_ = false;
    observed_ = nullptr;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      if (row_symbols_[i] && extents[*row_symbols_[i]] == 0) continue;
      if (observer != nullptr) observer->before(plan_.launches[i]);
      ++frame_.serial;
      frame_.next_streaming = next_streaming_[i];
      plan_.steps[i]->run(frame_);
      if (observer == nullptr) continue;
      observed_ = &plan_.launches[i];
      observer->after(*observed_, *this);
      observed_ = nullptr;
    }
    finished_ = true;
  }

  std::span<const float> read(Value output) override { return read_as<float>(DType::f32, output); }
  std::span<const int32_t> read_integers(Value output) override {
    return read_as<int32_t>(DType::i32, output);
  }

  void copy_page(int group, int32_t from, int32_t to) override {
    require_page(capacity_, group, from);
    require_page(capacity_, group, to);
    if (from == to || group >= std::ssize(pages_)) return;
    const int64_t bytes = plan_.kv.page_bytes[group];
    std::memcpy(pages_[group].data() + to * bytes, pages_[group].data() + from * bytes, bytes);
  }

 private:
  void reserve_pages() {
    for (size_t group = 0; group < plan_.kv.page_bytes.size(); ++group) {
      const int64_t pages = group < capacity_.pages.size() ? capacity_.pages[group] : 0;
      pages_.emplace_back(checked_product(pages, plan_.kv.page_bytes[group], "the KV cache"), "the KV cache");
    }
    for (const auto& [node, layout] : plan_.kv.layouts) {
      frame_.addresses[node.id] = pages_[layout.layer.group].data() + layout.offset;
    }
  }

  void place_activations(const MemoryPlan& placement) {
    if (std::exchange(placement_, &placement) == &placement) return;
    for (size_t id = 0; id < placement.offsets.size(); ++id) {
      if (placement.offsets[id] == MemoryPlan::kNotPlaced) continue;
      frame_.addresses[id] = arena_.data() + plan_.activations_offset + placement.offsets[id];
    }
  }

  template <typename Element>
  void write_as(DType dtype, Value input, std::span<const Element> elements) {
    require_writable(graph_, input, dtype, elements.size(), capacity_.extents);
    std::ranges::copy(elements, reinterpret_cast<Element*>(frame_.addresses[input.id]));
  }

  template <typename Element>
  std::span<const Element> read_as(DType dtype, Value output) const {
    require_readable(graph_, output, dtype, observed_, finished_);
    return {reinterpret_cast<const Element*>(frame_.addresses[output.id]),
            static_cast<size_t>(graph_.shape(output).elements(frame_.extents))};
  }

  Graph graph_;
  Capacity capacity_;
  std::shared_ptr<Device> device_;
  Plan plan_;
  Region weights_;
  Region arena_;
  std::vector<Region> pages_;                       // By group.
  std::vector<std::optional<Symbol>> row_symbols_;  // By launch.
  std::vector<const Step*> next_streaming_;         // By launch.
  Frame frame_;
  const MemoryPlan* placement_ = nullptr;
  const Launch* observed_ = nullptr;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Program> make_program(Graph graph, const Capacity& capacity, std::shared_ptr<Device> device) {
  return std::make_unique<CpuProgram>(std::move(graph), capacity, std::move(device));
}

}  // namespace assay::cpu
