"""Published models, by hub id, against what `transformers` computed from the same commits."""

import json
import os
import urllib.request

import pytest
from checkpoints import FIXTURES
from program import assay_json

RECORDS = [json.loads(line) for line in (FIXTURES / "real_models/expected.jsonl").read_text().splitlines()]
TOLERANCE = 1e-3


@pytest.fixture(scope="module", params=RECORDS, ids=lambda record: record["model"])
def record(request):
    """Asks the hub directly, so that a fault in our own client fails a test and does not skip it."""
    endpoint = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    url = "{}/{model}/resolve/{commit}/config.json".format(endpoint.rstrip("/"), **request.param)
    try:
        urllib.request.urlopen(url, timeout=30).close()
    except OSError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {url}: {error}")
    return request.param | {"id": "{model}@{commit}".format(**request.param)}


def test_greedy_tokens_and_top_logits(record):
    steps = ["-n", len(record["tokens"]), "--ignore-eos", "--temperature", 0]
    reply = assay_json("run", record["id"], record["prompt"], *steps, "--kv", "f32", "--top-logits", 8)
    assert reply["provenance"]["commit"] == record["commit"]
    for key in ("prompt_tokens", "tokens", "text"):
        assert reply[key] == record[key]
    for ours, theirs in zip(map(dict, reply["top_logits"]), map(dict, record["top_logits"]), strict=True):
        assert {token: ours.get(token) for token in theirs} == pytest.approx(theirs, abs=TOLERANCE)


def test_score(record):
    score = assay_json("score", record["id"], record["scored_text"], "--kv", "f32")
    assert score["tokens"] == record["scored_tokens"]
    assert score["logprobs"] == pytest.approx(record["logprobs"], abs=TOLERANCE)
    assert score["perplexity"] == pytest.approx(record["perplexity"], rel=TOLERANCE)
