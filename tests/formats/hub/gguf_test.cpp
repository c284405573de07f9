#include "formats/gguf/gguf_model.hpp"
#include "formats/hub/hub_fixture.hpp"

namespace assay::test {
namespace {

class HubGguf : public HubTest {
 protected:
  HubGguf() {
    // What follows the tensors makes the file much longer than its header.
    files = {{"README.md", "text"}, {"m-Q4_K_M.gguf", model + weights}, {"m-Q8_0.gguf", model}};
    for (const char* split :
         {"split-00001-of-00003.gguf", "split-00002-of-00003.gguf", "split-00003-of-00003.gguf"})
      files[std::string("big/") + split] = contents_of(fixture("gguf") / split);
    server.publish(first_commit, files);
  }

  std::string fetched_file(std::string_view id) {
    const auto source = open(id);
    const auto gguf = source->fetch_gguf(ModelPart::weights);
    return gguf ? std::filesystem::path(gguf->metadata().file()).lexically_relative(snapshot()).string() : "";
  }

  testing::AssertionResult fails(std::string_view id, Words words) {
    return refuses([&] { fetched_file(id); }, words);
  }

  const std::string model = contents_of(fixture("gguf/llama.gguf"));
};

TEST_F(HubGguf, SeveralFilesAreListedAndNoneIsFetched) {
  EXPECT_TRUE(
      fails("owner/model", {"3 GGUF models", "m-Q4_K_M.gguf, m-Q8_0.gguf", "owner/model:big/split-00001"}));
  EXPECT_TRUE(fails("owner/model:Q5_K", {"matches Q5_K", "m-Q8_0.gguf"}));
  EXPECT_TRUE(fails("owner/model:README.md", {"matches README.md"}));
  EXPECT_TRUE(fails("owner/model:../m.gguf", {"leads out"}));
  EXPECT_FALSE(exists(repository() / "blobs"));
}

TEST_F(HubGguf, ANameOrATypePicksAFile) {
  EXPECT_EQ(fetched_file("owner/model:q4_k_m"), "m-Q4_K_M.gguf");
  EXPECT_FALSE(exists(snapshot() / "m-Q8_0.gguf"));
  EXPECT_EQ(fetched_file("owner/model@" + first_commit + ":m-Q8_0.gguf"), "m-Q8_0.gguf");
  EXPECT_EQ(contents_of(snapshot() / "m-Q8_0.gguf"), model);
}

TEST_F(HubGguf, ALoneModelNeedsNoNameUnlessThereAreSafetensors) {
  files = {{"config.json", "{}"}, {"m.gguf", model}, {"mmproj-F16.gguf", "other"}};
  server.publish(first_commit, files);
  EXPECT_EQ(fetched_file("owner/model"), "m.gguf");
  files["model.safetensors"] = weights;
  server.publish(next_commit, files);
  EXPECT_EQ(fetched_file("owner/model"), "");
}

TEST_F(HubGguf, AllSplitsAreDownloaded) {
  EXPECT_EQ(fetched_file("owner/model:split"), "big/split-00001-of-00003.gguf");
  EXPECT_TRUE(exists(snapshot() / "big/split-00003-of-00003.gguf"));
  files.erase("big/split-00002-of-00003.gguf");
  server.publish(next_commit, files);
  EXPECT_TRUE(fails("owner/model:split", {"no file big/split-00002"}));
}

TEST_F(HubGguf, ACachedFileTakesOneRequestOrNone) {
  fetched_file("owner/model:Q8_0");
  server.take_calls();
  EXPECT_EQ(fetched_file("owner/model:m-Q8_0.gguf"), "m-Q8_0.gguf");
  EXPECT_EQ(server.take_calls().size(), 1);
  EXPECT_EQ(notices, "");

  settings.offline = true;
  EXPECT_EQ(fetched_file("owner/model:Q8_0"), "m-Q8_0.gguf");
  EXPECT_TRUE(fails("owner/model:Q4_K_M", {"no cached GGUF file matches Q4_K_M"}));
  EXPECT_TRUE(fails("owner/model:m-Q4_K_M.gguf", {"m-Q4_K_M.gguf is missing", "HF_HUB_OFFLINE"}));
  EXPECT_TRUE(server.take_calls().empty());
}

TEST_F(HubGguf, TheConfigNeedsOnlyTheHeader) {
  const auto source = open("owner/model:Q4_K_M");
  const auto header = source->fetch_gguf(ModelPart::config);
  EXPECT_EQ(header->config().string("model_type"), "llama");
  EXPECT_EQ(header->metadata().file(), "owner/model:m-Q4_K_M.gguf");
  EXPECT_EQ(source->fetch_gguf(ModelPart::tokenizer), header);
  EXPECT_FALSE(source->is_present(ModelPart::weights));
  EXPECT_FALSE(exists(repository() / "blobs"));
  for (const Call& call : server.take_calls())
    EXPECT_TRUE(!call.downloads(".gguf") || !call.headers["range"].empty());

  const auto whole = source->fetch_gguf(ModelPart::weights);
  EXPECT_TRUE(source->is_present(ModelPart::weights));
  EXPECT_EQ(source->fetch_gguf(ModelPart::config), whole);
}

TEST_F(HubGguf, AHeaderSurvivesADroppedConnectionAndAServerWithoutRanges) {
  const auto read_factors = [&] {
    const auto source = open("owner/model:Q4_K_M");
    return source->fetch_gguf(ModelPart::config)->config().section("rope_parameters").numbers("short_factor");
  };
  const std::vector<double> factors = read_factors();
  ASSERT_EQ(factors.size(), 4);
  server.set_fault([drops = 1, whole = model + weights](const Call& call, Reply& reply) mutable {
    if (!call.downloads(".gguf")) return;
    reply = {.body = whole, .cut_at = drops-- > 0 ? 100 : std::string::npos};
  });
  EXPECT_EQ(read_factors(), factors);
  server.set_fault([](const Call& call, Reply& reply) {
    if (call.downloads(".gguf")) reply.headers["Content-Range"] = "bytes 7-9/10";
  });
  EXPECT_TRUE(refuses(read_factors, {"m-Q4_K_M.gguf", "range"}));
}

}  // namespace
}  // namespace assay::test
