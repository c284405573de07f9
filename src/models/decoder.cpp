#include "models/decoder.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "formats/quantized/quantization.hpp"
#include "formats/untrusted_text.hpp"
#include "models/family.hpp"

namespace assay {
namespace {

struct Family {
  std::string_view model_type;
  models::Architecture (*read)(const ConfigFile&);
};

#define ASSAY_FAMILY_ENTRY(type) Family{#type, models::read_##type},
constexpr std::array kFamilies = {ASSAY_FOR_EACH_FAMILY(ASSAY_FAMILY_ENTRY)};
#undef ASSAY_FAMILY_ENTRY

constexpr auto kEncoders = std::to_array<std::string_view>(
    {"bert", "dinov2", "distilbert", "modernbert", "mpnet", "roberta", "vit", "xlm-roberta"});

const Family& find_family(const ConfigFile& config) {
  const std::string type = config.string("model_type");
  std::string supported;
  for (const Family& family : kFamilies) {
    if (family.model_type == type) return family;
    supported.append(supported.empty() ? "" : ", ").append(family.model_type);
  }
  const bool is_encoder = std::ranges::find(kEncoders, type) != kEncoders.end();
  config.refuse(
      "model_type",
      excerpt(type) + (is_encoder ? ", an encoder, which cannot generate text" : ", which is not supported"),
      fmt::format("The supported families are {}.", supported));
}

// A class such as LlamaForCausalLM, a multimodal wrapper, or the bare LlamaModel, whose head may be its
// embedding.
bool predicts_tokens(std::string name, const Family& family) {
  for (char& letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  std::string bare = std::string(family.model_type) + "model";
  std::erase(bare, '_');
  return name.ends_with("forcausallm") || name.ends_with("lmheadmodel") ||
         name.ends_with("forconditionalgeneration") || name == bare;
}

void require_plain_causal_lm(const ConfigFile& config, const Family& family) {
  using models::kUseCausalLm;
  const std::vector<std::string> classes = config.strings("architectures");
  const auto is_usable = [&](const std::string& name) { return predicts_tokens(name, family); };
  if (!classes.empty() && std::ranges::none_of(classes, is_usable)) {
    config.refuse("architectures", excerpt(classes.front()) + ", which does not predict the next token",
                  kUseCausalLm);
  }
  for (const ConfigFile& level : {config, config.section("text_config")}) {
    if (!level.boolean("is_causal", true)) level.refuse("is_causal", "false, as in an encoder", kUseCausalLm);
  }
  for (const char* key : {"is_encoder_decoder", "add_cross_attention"}) {
    if (config.boolean(key, false)) config.refuse(key, "true, which needs an encoder", kUseCausalLm);
  }
  Quantization::require_supported(config);
}

void require_valid(const DecoderOptions& options, const models::Sizes& sizes) {
  if (options.context < 1 || options.context > sizes.max_context) {
    fail("the context must be from 1 to the model's {} tokens, not {}", sizes.max_context, options.context);
  }
  if (options.page_tokens < 1) fail("a KV page must hold at least one token, not {}", options.page_tokens);
}

}  // namespace

DecoderInfo describe_decoder(const ConfigFile& config) {
  const Family& family = find_family(config);
  require_plain_causal_lm(config, family);
  const models::Architecture architecture = family.read(config);
  const models::Sizes& sizes = architecture.sizes;
  return {.family = std::string(family.model_type),
          .vocabulary_size = sizes.vocabulary,
          .layers = sizes.layers,
          .hidden_size = sizes.hidden,
          .heads = sizes.heads.query,
          .kv_heads = sizes.heads.kv,
          .head_dim = sizes.heads.dim,
          .mlp_size = sizes.mlp,
          .max_context = sizes.max_context,
          .default_context = architecture.default_context};
}

Decoder build_decoder(const ModelFiles& model, const DecoderOptions& options) {
  const Family& family = find_family(model.config);
  require_plain_causal_lm(model.config, family);
  const models::Architecture architecture = family.read(model.config);
  require_valid(options, architecture.sizes);

  models::DecoderGraph graph(model, options);
  const models::Weights root(model);
  const Value logits = architecture.build(graph, root);
  root.refuse_unused();
  return std::move(graph).finish(logits);
}

}  // namespace assay
