#include "formats/quantized/column_order.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/coded_tensor.hpp"

namespace assay::quantized {
namespace {

constexpr int64_t kLargestExactFloat = 1 << 24;

// Scales are stored by group, so only the codes move.
class SortedColumns final : public CodedTensor {
 public:
  SortedColumns(Tensor weight, std::vector<int32_t> order)
      : CodedTensor(*weight->encoding(), weight->shape(), {}),
        weight_(std::move(weight)),
        order_(std::move(order)) {}

 private:
  void unpack(int64_t first_row, CodedRows& out) const override {
    weight_->read_coded(first_row, out.rows, out);
    const int64_t count = out.columns;
    std::vector<uint8_t> copy(count);
    const int32_t* const order = order_.data();
    const uint8_t* const unsorted = copy.data();
    for (int64_t row = 0; row < out.rows; ++row) {
      uint8_t* const codes = out.codes.data() + row * count;
      std::copy_n(codes, count, copy.data());
      for (int64_t i = 0; i < count; ++i) codes[i] = unsorted[order[i]];
    }
  }

  Tensor weight_;
  std::vector<int32_t> order_;
};

std::vector<int32_t> columns_by_group(const StoredTensor& stored, const Encoding& encoding, int64_t columns) {
  require_part(stored, "I32", {columns});
  if (columns > kLargestExactFloat)
    refuse_part(stored, fmt::format("more than {} columns", kLargestExactFloat));
  std::vector<int32_t> group_of(columns);
  stored.read(0, std::as_writable_bytes(std::span(group_of)));

  const int64_t length = encoding.group_length(columns);
  std::vector<int64_t> filled(encoding.groups(columns));
  std::vector<int32_t> order(columns);
  for (int32_t column = 0; column < columns; ++column) {
    const int64_t group = group_of[column];
    if (group < 0 || group >= std::ssize(filled))
      refuse_part(stored, fmt::format("the group {}, where a row has {} groups", group, filled.size()));
    if (filled[group] == std::min(length, columns - group * length))
      refuse_part(stored, fmt::format("more than {} columns in group {}", filled[group], group));
    order[group * length + filled[group]++] = column;
  }
  return order;
}

}  // namespace

void present_in_group_order(Module& module, Tensor weight, const StoredTensor& group_of_column) {
  std::vector<int32_t> order;
  if (group_of_column.exists())
    order = columns_by_group(group_of_column, *weight->encoding(), weight->columns());
  if (std::ranges::is_sorted(order)) return module.present("weight", std::move(weight));
  module.present("input_order",
                 tensor_of(DType::f32, {std::ssize(order)}, std::vector<float>(order.begin(), order.end())));
  module.present("weight", std::make_shared<SortedColumns>(std::move(weight), std::move(order)));
}

}  // namespace assay::quantized
