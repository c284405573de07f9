#include "measure/conformance/paged_batches.hpp"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "base/random.hpp"

namespace assay::conformance {
namespace {

// std::shuffle differs between standard libraries.
template <typename Item>
void shuffle(std::vector<Item>& items, uint64_t seed) {
  for (size_t i = 1; i < items.size(); ++i) std::swap(items[i], items[random_bits(seed, i) % (i + 1)]);
}

std::vector<int32_t> list(const Places& places, int32_t Place::* field) {
  std::vector<int32_t> elements;
  elements.reserve(places.size());
  for (const Place& place : places) elements.push_back(place.*field);
  return elements;
}

}  // namespace

Places stretch(int32_t sequence, int32_t first, int32_t end) {
  Places places;
  for (int32_t position = first; position < end; ++position) places.push_back({sequence, position});
  return places;
}

Places operator+(Places a, const Places& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Places shuffled(Places places) {
  shuffle(places, places.size());
  return places;
}

PagedBatches::PagedBatches(Script& script, int sequences, int longest, const std::vector<int>& windows)
    : script_(script), sequences_(sequences), width_((longest - 1) / script.page_tokens() + 1) {
  const auto input = [&](std::string name, Shape shape) {
    return script.graph.input(std::move(name), {DType::i32, std::move(shape)});
  };
  written_ = {input("positions", Shape(Symbol::tokens)), input("sequences", Shape(Symbol::tokens))};
  queried_ = {input("query_positions", Shape(Symbol::outputs)),
              input("query_sequences", Shape(Symbol::outputs))};
  for (const int window : windows) {
    const Value table =
        input("page_table" + std::to_string(groups_.size()), Shape(Symbol::sequences, {width_}));
    std::vector<int32_t> pages(static_cast<size_t>(sequences) * width_);
    std::iota(pages.begin(), pages.end(), 0);
    shuffle(pages, groups_.size());
    script.capacity.pages.push_back(std::ssize(pages));
    groups_.push_back({window, table, std::move(pages)});
  }
}

Step& PagedBatches::run(const Places& writes, const Places& queries) {
  Step& step = script_.run({std::ssize(writes), sequences_, std::ssize(queries)});
  step.copies = std::exchange(copies_, {});
  step.integers[written_.positions] = list(writes, &Place::position);
  step.integers[written_.sequences] = list(writes, &Place::sequence);
  step.integers[queried_.positions] = list(queries, &Place::position);
  step.integers[queried_.sequences] = list(queries, &Place::sequence);
  for (const Group& group : groups_) step.integers[group.table] = table_for(group, writes, queries);
  return step;
}

void PagedBatches::fork(int32_t from, int32_t to, int length) {
  const int shared = length / script_.page_tokens();
  for (int i = 0; i < std::ssize(groups_); ++i) {
    std::vector<int32_t>& pages = groups_[i].pages;
    std::copy_n(&pages[from * width_], shared, &pages[to * width_]);
    copies_.push_back({i, pages[from * width_ + shared], pages[to * width_ + shared]});
  }
}

std::vector<int32_t> PagedBatches::table_for(const Group& group, const Places& writes,
                                             const Places& queries) const {
  std::vector<int32_t> table(group.pages.size(), -1);
  const auto reveal = [&](Place place, int32_t first_position) {
    for (int i = first_position / script_.page_tokens(); i <= place.position / script_.page_tokens(); ++i) {
      table[place.sequence * width_ + i] = group.pages[place.sequence * width_ + i];
    }
  };
  for (const Place place : writes) reveal(place, place.position);
  for (const Place place : queries) {
    reveal(place, group.window == 0 ? 0 : std::max(place.position - group.window + 1, 0));
  }
  return table;
}

}  // namespace assay::conformance
