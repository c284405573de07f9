#include "graph/backend.hpp"

#include "base/error.hpp"

namespace assay {

void require_writable(const Graph& graph, Value input, DType dtype, size_t elements, const Extents& most) {
  if (input.id < 0 || input.id >= graph.size() || !graph[input].is<op::Input>()) {
    fail("value {} is not an input of this graph", input.id);
  }
  const auto& [name, type] = graph[input].as<op::Input>();
  if (type.dtype != dtype)
    fail("input {} is {}, but was given {}", name, name_of(type.dtype), name_of(dtype));
  if (const int64_t room = type.shape.elements(most); static_cast<int64_t>(elements) > room) {
    fail("input {} has room for {} elements, but was given {}", name, room, elements);
  }
}

void require_capacity(const Extents& extents, const Extents& most) {
  if (Extents{}.fits_in(extents) && extents.fits_in(most)) return;
  fail("a run of {} tokens, {} sequences and {} outputs is outside the program's capacity of {}, {} and {}",
       extents.tokens, extents.sequences, extents.outputs, most.tokens, most.sequences, most.outputs);
}

void require_page(const Capacity& capacity, int group, int64_t page) {
  const int64_t pages = group >= 0 && group < std::ssize(capacity.pages) ? capacity.pages[group] : 0;
  if (page < 0 || page >= pages)
    fail("page {} is out of range: KV group {} has {} pages", page, group, pages);
}

}  // namespace assay
