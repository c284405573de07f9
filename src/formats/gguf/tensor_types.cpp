#include "formats/gguf/tensor_types.hpp"

#include <algorithm>
#include <array>

#include "formats/gguf/blocks.hpp"

namespace assay::gguf {
namespace {

template <typename Layout>
constexpr TensorType coded(uint32_t id, std::string_view name) {
  return {id, name, Layout::kWeights, Layout::kBytes, {}, unpack_blocks<Layout>};
}

constexpr auto kTypes = std::to_array<TensorType>({
    {0, "f32", 1, 4, DType::f32},
    {1, "f16", 1, 2, DType::f16},
    {30, "bf16", 1, 2, DType::bf16},
    coded<Q40>(2, "q4_0"),
    coded<Q41>(3, "q4_1"),
    coded<Q50>(6, "q5_0"),
    coded<Q51>(7, "q5_1"),
    coded<Q80>(8, "q8_0"),
    coded<Q2K>(10, "q2_k"),
    coded<Q3K>(11, "q3_k"),
    coded<Q4K>(12, "q4_k"),
    coded<Q5K>(13, "q5_k"),
    coded<Q6K>(14, "q6_k"),
    coded<Q40>(20, "iq4_nl"),  // Only the meaning of the codes differs.
    coded<Iq4Xs>(23, "iq4_xs"),
    coded<Mxfp4>(39, "mxfp4"),
    // The rest are known so that they can be refused by name.
    {9, "q8_1", 32, 36},
    {15, "q8_k", 256, 292},
    {16, "iq2_xxs", 256, 66},
    {17, "iq2_xs", 256, 74},
    {18, "iq3_xxs", 256, 98},
    {19, "iq1_s", 256, 50},
    {21, "iq3_s", 256, 110},
    {22, "iq2_s", 256, 82},
    {24, "i8", 1, 1},
    {25, "i16", 1, 2},
    {26, "i32", 1, 4},
    {27, "i64", 1, 8},
    {28, "f64", 1, 8},
    {29, "iq1_m", 256, 56},
    {34, "tq1_0", 256, 54},
    {35, "tq2_0", 256, 66},
    {40, "nvfp4", 64, 36},
    {41, "q1_0", 128, 18},
    {42, "q2_0", 64, 18},
    {43, "f8_e4m3", 1, 1},
});

}  // namespace

const TensorType* find_tensor_type(uint32_t id) {
  const auto type = std::ranges::find(kTypes, id, &TensorType::id);
  return type == kTypes.end() ? nullptr : &*type;
}

std::string display_name(const TensorType& type) {
  std::string name(type.name);
  for (char& letter : name) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return name;
}

std::string supported_type_names() {
  std::string names;
  for (const TensorType& type : kTypes) {
    if (type.is_supported()) names += (names.empty() ? "" : ", ") + display_name(type);
  }
  return names;
}

}  // namespace assay::gguf
