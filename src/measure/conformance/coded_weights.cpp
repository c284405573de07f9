#include "measure/conformance/coded_weights.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/coded_tensor.hpp"
#include "base/small_floats.hpp"

namespace assay::conformance {
namespace {

class EditedTensor final : public CodedTensor {
 public:
  EditedTensor(Tensor source, EditRow edit)
      : CodedTensor(*source->encoding(), source->shape(), {}),
        source_(std::move(source)),
        edit_(std::move(edit)) {}

 private:
  void unpack(int64_t first_row, CodedRows& out) const override {
    CodedRows row;
    for (int64_t i = 0; i < out.rows; ++i) {
      source_->read_coded(first_row + i, 1, row);
      edit_(first_row + i, row);
      out.place(row, i);
    }
  }

  Tensor source_;
  EditRow edit_;
};

}  // namespace

Tensor edited(Tensor coded, EditRow edit) {
  return std::make_shared<EditedTensor>(std::move(coded), std::move(edit));
}

uint8_t lowest_code(const Encoding& encoding) {
  if (encoding.kind == CodeKind::e2m1) return 15;
  return encoding.kind == CodeKind::e4m3 ? float_to_e4m3(-kE4m3Largest) : 0;
}

uint8_t highest_code(const Encoding& encoding) {
  if (encoding.kind == CodeKind::e2m1) return 7;
  if (encoding.kind == CodeKind::e4m3) return float_to_e4m3(kE4m3Largest);
  return static_cast<uint8_t>((1 << encoding.bits) - 1);
}

bool may_multiply_codes(const Graph& graph, const Node& node) {
  if (!node.is<op::Matmul>() && !node.is<op::ExpertMatmul>()) return false;
  const Node& rows = graph[node.inputs[0]];
  const Node& weight = graph[node.inputs[1]];
  if (!rows.is<op::Round>() || rows.as<op::Round>().to != DType::q8 || !weight.is<op::Parameter>())
    return false;
  const Encoding* encoding = weight.as<op::Parameter>().tensor->encoding();
  return encoding != nullptr && encoding->suits_int8();
}

std::vector<double> split_magnitudes(const Tensor& coded) {
  // The offset is the weight at u = 0. That is the lowest code's, but IQ4's table starts one step above.
  const uint8_t lowest = lowest_code(*coded->encoding());
  const double stretch = coded->encoding()->kind == CodeKind::iq4 ? -128.0 / kIq4Values[0] : 1;
  const std::vector<float> floors = edited(coded, [=](int64_t /*index*/, CodedRows& row) {
                                      std::ranges::fill(row.codes, lowest);
                                    })->read_floats();
  const std::vector<float> weights = coded->read_floats();
  std::vector<double> magnitudes(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    const double offset = stretch * floors[i];
    magnitudes[i] = std::fabs(weights[i] - offset) + std::fabs(offset);
  }
  return magnitudes;
}

}  // namespace assay::conformance
