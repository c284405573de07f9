#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "formats/hub/checksum.hpp"
#include "formats/hub/hub_fixture.hpp"

namespace assay::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using Download = HubTest;
using HubRequest = HubTest;

constexpr size_t kHalf = kWeightBytes / 2;
constexpr const char* kSecondHalf = "bytes=300000-";

TEST_F(Download, ChecksumsAreThoseOfGitAndSha256sum) {
  const fs::path file = home.write("hello", "hello\n");
  for (std::string tag : {"ce013625030ba8dba906f756967f9e9ca394464a",
                          "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03"}) {
    EXPECT_TRUE(hub::has_contents(file, {.tag = tag, .bytes = 6}));
    tag[0] = '0';
    EXPECT_FALSE(hub::has_contents(file, {.tag = tag, .bytes = 6}));
  }
}

TEST_F(Download, ProgressRisesAndReachesTheTotalOnce) {
  std::vector<int64_t> done;
  events.progress = [&](std::string_view file, int64_t bytes, int64_t total) {
    EXPECT_EQ(file, "model.safetensors");
    EXPECT_EQ(total, std::ssize(weights));
    done.push_back(bytes);
  };
  open()->fetch(ModelPart::weights);
  ASSERT_GT(done.size(), 2U);
  EXPECT_TRUE(std::ranges::is_sorted(done));
  EXPECT_EQ(std::ranges::count(done, std::ssize(weights)), 1);
}

TEST_F(Download, AnErrorFromTheProgressCallbackStopsIt) {
  events.progress = [](std::string_view, int64_t bytes, int64_t) {
    if (bytes > 100) fail("cancelled");
  };
  EXPECT_TRUE(fetch_fails({"cancelled"}));
  EXPECT_FALSE(weights_look_complete());
}

TEST_F(Download, GoesOnThroughAnyNumberOfDropsWhileItAdvances) {
  break_weights(INT_MAX, [](Reply& reply) { reply.cut_at = kWeightBytes / 10; });
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_EQ(weight_ranges().size(), 10U);
  EXPECT_THAT(notices, HasSubstr("retrying"));
}

TEST_F(Download, TheNextRunResumesFromTheByteWhereTheConnectionDropped) {
  break_weights(INT_MAX, [](Reply& reply) { reply.cut_at = reply.status == 200 ? kHalf : 0; });
  EXPECT_TRUE(fetch_fails({"model.safetensors", "lost the connection"}));
  EXPECT_FALSE(weights_look_complete());
  EXPECT_EQ(weight_ranges().size(), 6U);

  server.set_fault({});
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_THAT(weight_ranges(), ElementsAre(kSecondHalf));
  EXPECT_FALSE(exists(partial()));
}

TEST_F(Download, AWrongByteKeepsNothingAndNeedsNoCleaning) {
  break_weights(INT_MAX, [](Reply& reply) { reply.body[kHalf] ^= 1; });
  EXPECT_TRUE(fetch_fails({"model.safetensors", "checksum"}));
  EXPECT_FALSE(weights_look_complete());
  EXPECT_FALSE(exists(partial()));
  server.set_fault({});
  EXPECT_TRUE(fetches_right_weights());
}

TEST_F(Download, SmallFilesAreVerifiedToo) {
  server.set_fault([](const Call& call, Reply& reply) {
    if (call.downloads("tokenizer.json")) reply.body = "[9]";
  });
  EXPECT_TRUE(fetch_fails({"tokenizer.json", "checksum"}));
}

TEST_F(Download, BadLeftoversOfAnEarlierRunAreReplaced) {
  for (const size_t size : {kHalf, kWeightBytes, kWeightBytes + 1}) {
    fs::remove_all(repository());
    home.write(partial().string(), std::string(size, 'x'));
    EXPECT_TRUE(fetches_right_weights()) << size;
  }
}

TEST_F(Download, StartsOverWhenTheServerWillNotResume) {
  const std::vector<Reply> replies = {
      {.status = 200, .body = weights},
      {.status = 416},
      {.status = 206, .headers = {{"Content-Range", "bytes 7-599999/600000"}}, .body = weights.substr(7)}};
  for (const Reply& answer : replies) {
    fs::remove_all(repository());
    home.write(partial().string(), weights.substr(0, kHalf));
    break_weights(1, [&](Reply& reply) { reply = answer; });
    EXPECT_TRUE(fetches_right_weights());
    EXPECT_EQ(weight_ranges().size(), answer.status == 200 ? 1U : 2U);
  }
  EXPECT_THAT(notices, testing::Not(HasSubstr("checksum")));
}

TEST_F(Download, GivesUpOnAServerThatAlwaysStartsOverAndDrops) {
  break_weights(INT_MAX, [&](Reply& reply) { reply = {.body = weights, .cut_at = kHalf}; });
  EXPECT_TRUE(fetch_fails({"lost the connection"}));
}

TEST_F(Download, NeverStoresMoreThanTheAnnouncedSize) {
  break_weights(INT_MAX, [](Reply& reply) { reply.body += "tail"; });
  EXPECT_TRUE(fetch_fails({"more bytes than"}));
  EXPECT_FALSE(weights_look_complete());
}

TEST_F(Download, AStallTimesOutAndResumes) {
  settings.stall_timeout = std::chrono::milliseconds(500);
  // Every download from the start stalls, so only resuming can finish, however often a busy machine times
  // out.
  break_weights(INT_MAX, [](Reply& reply) {
    reply.stalls = reply.status == 200;
    if (reply.stalls) reply.cut_at = kHalf;
  });
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_THAT(notices, HasSubstr("timed out"));
}

TEST_F(Download, AFullDiskIsAnErrorAndTheNextRunResumes) {
  rlimit original{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit small{.rlim_cur = kHalf, .rlim_max = original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  const testing::AssertionResult refused = fetch_fails({"cannot write", "File too large"});
  ::setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);

  EXPECT_TRUE(refused);
  EXPECT_FALSE(weights_look_complete());
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_THAT(weight_ranges(), ElementsAre("", kSecondHalf));
}

TEST_F(Download, AFileThatCannotFitIsRefusedBeforehand) {
  server.set_fault([](const Call& call, Reply& reply) {
    if (call.path.ends_with(".safetensors")) reply.headers["X-Linked-Size"] = "9000000000000000000";
  });
  EXPECT_TRUE(fetch_fails({"model.safetensors needs", "are free"}));
  EXPECT_TRUE(weight_ranges().empty());
}

TEST_F(Download, OneProcessWaitsForAnotherAndFinishesWhenThatIsKilled) {
  break_weights(1, [](Reply& reply) {
    reply.cut_at = kHalf;
    reply.stalls = true;
  });
  server.pause();  // Forking is only safe with one thread.
  const pid_t other = ::fork();
  ASSERT_GE(other, 0);
  if (other == 0) {
    events.progress = [](std::string_view, int64_t bytes, int64_t) {
      if (bytes == kHalf) std::raise(SIGSTOP);
    };
    ::_exit(fetch_fails({}) ? 1 : 0);
  }
  server.resume();
  int status = 0;
  ASSERT_EQ(::waitpid(other, &status, WUNTRACED), other);
  ASSERT_TRUE(WIFSTOPPED(status));

  events.notice = [&](std::string_view message) {
    notices += message;
    ::kill(other, SIGKILL);
  };
  EXPECT_NO_THROW(EXPECT_TRUE(fetches_right_weights()));
  ::kill(other, SIGKILL);
  ::waitpid(other, &status, 0);
  EXPECT_THAT(notices, HasSubstr("waiting for another process"));
  EXPECT_THAT(weight_ranges(), ElementsAre("", kSecondHalf));
}

TEST_F(Download, ATagThatIsNoChecksumGivesANotice) {
  server.set_fault([](const Call& call, Reply& reply) {
    if (call.path.ends_with(".safetensors")) reply.headers["ETag"] = "\"5f3-927c0\"";
  });
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_THAT(notices, HasSubstr("only the size is checked"));
}

TEST_F(HubRequest, TheTokenFollowsRedirectsOnlyWithinTheHub) {
  MockHub storage;
  storage.set_fault(
      [&](const Call&, Reply& reply) { reply = {.headers = {{"ETag", "other"}}, .body = weights}; });
  settings.token = "hf_secret";
  server.set_fault([&](const Call& call, Reply& reply) {
    if (!call.path.starts_with("/renamed")) {
      reply = {.status = 307, .headers = {{"Location", "/renamed" + call.path}}, .body = "Moved"};
    } else if (call.path.ends_with(".safetensors")) {
      reply = {.status = 302,
               .headers = {{"Location", storage.url() + "/signed?key=1"},
                           {"X-Linked-Etag", reply.headers["ETag"]},
                           {"X-Linked-Size", std::to_string(kWeightBytes)}},
               .body = "Found"};
    }
  });
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_TRUE(exists(blob()));
  for (const Call& call : server.take_calls()) {
    EXPECT_EQ(call.headers["authorization"], "Bearer hf_secret");
    EXPECT_EQ(call.headers["accept-encoding"], "identity");
  }
  const std::vector<Call> signed_calls = storage.take_calls();
  ASSERT_EQ(signed_calls.size(), 1U);
  EXPECT_EQ(signed_calls[0].headers["authorization"], "");
}

TEST_F(HubRequest, RedirectsCannotLoopOrLeaveHttp) {
  answer_all_with({.status = 302, .headers = {{"Location", "/again"}}});
  EXPECT_TRUE(fetch_fails({"redirects more than"}));
  answer_all_with({.status = 302, .headers = {{"Location", "file://" + home.write("local", "x").string()}}});
  EXPECT_TRUE(fetch_fails({"\"file\"", "not supported"}));
}

TEST_F(HubRequest, PassingFaultsAreRetriedABoundedNumberOfTimes) {
  for (const int status : {408, 429, 500, 502, 503, 504}) {
    answer_all_with({.status = status});
    EXPECT_TRUE(fetch_fails({fmt::format("HTTP {}", status), "Try again"}));
    EXPECT_EQ(server.take_calls().size(), 6U);
  }
  server.set_fault([count = 0](const Call&, Reply& reply) mutable {
    if (++count % 2 == 1) reply = {.status = 503, .body = "busy"};
  });
  EXPECT_TRUE(fetches_right_weights());
}

TEST_F(HubRequest, WaitsAsLongAsTheHubAsksWithinReason) {
  break_weights(1,
                [](Reply& reply) { reply = {.status = 429, .headers = {{"RateLimit", "\"api\";r=0;t=1"}}}; });
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_THAT(notices, HasSubstr("HTTP 429; retrying in 1 s"));

  fs::remove_all(repository());
  answer_all_with({.status = 429, .headers = {{"Retry-After", "86400"}}});
  EXPECT_TRUE(fetch_fails({"Try again in 86400 s"}));
}

TEST_F(HubRequest, RefusalsAreToldApartAndNotRetried) {
  const auto refused_as = [&](const Reply& reply, Words words) {
    answer_all_with(reply);
    const testing::AssertionResult result = fetch_fails(words);
    EXPECT_EQ(server.take_calls().size(), 1U);
    return result;
  };
  EXPECT_TRUE(refused_as({.status = 401}, {"not found", "private", "HF_TOKEN"}));
  EXPECT_TRUE(refused_as({.status = 401, .headers = {{"X-Error-Code", "GatedRepo"}}},
                         {"gated", "/owner/model", "HF_TOKEN"}));
  EXPECT_TRUE(
      refused_as({.status = 403, .headers = {{"X-Error-Message", "No."}}}, {"refused", "HTTP 403: No."}));
  settings.token = "hf_secret";
  settings.token_origin = "HF_TOKEN";
  EXPECT_TRUE(refused_as({.status = 401}, {"rejected the token in HF_TOKEN"}));
  EXPECT_TRUE(
      refused_as({.status = 403, .headers = {{"X-Error-Code", "GatedRepo"}}}, {"gated", "has access"}));

  server.set_fault({});
  EXPECT_TRUE(fetch_fails({"owner/other: not found"}, "owner/other"));
  EXPECT_TRUE(fetch_fails({"revision \"v9\" was not found"}, "owner/model@v9"));
  EXPECT_TRUE(fetch_fails({"revision", "was not found"}, "owner/model@" + next_commit));
  const ClosedPort nobody;
  settings.endpoint = nobody.url();
  EXPECT_TRUE(fetch_fails({"cannot reach", nobody.url()}));
}

TEST_F(HubRequest, NamesThatLeadOutOfTheCacheAreRefused) {
  server.set_fault([](const Call&, Reply& reply) { reply.headers["X-Repo-Commit"] = "../../x"; });
  EXPECT_TRUE(fetch_fails({"invalid commit \"../../x\""}));
  server.set_fault([](const Call&, Reply& reply) { reply.headers["ETag"] = "\"../x\""; });
  EXPECT_TRUE(fetch_fails({"invalid ETag \"../x\""}));
  server.set_fault({});
  files["additional_chat_templates/../../x.jinja"] = "x";
  server.publish(first_commit, files);
  EXPECT_TRUE(fetch_fails({"../../x.jinja", "leads out of the folder"}));
  EXPECT_TRUE(fetch_fails({"leads out of the cache"}, "owner/model@../x"));
}

TEST_F(HubRequest, GoesThroughTheProxy) {
  const ClosedPort nobody;
  settings.endpoint = nobody.url();
  set_variable("no_proxy", std::nullopt);
  set_variable("http_proxy", server.url());
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_TRUE(server.take_calls().at(0).path.starts_with(nobody.url()));
}

}  // namespace
}  // namespace assay::test
