"""suppress_tokens, which Gemma 4 12B's generation_config.json has."""

import pytest
from checkpoints import edit_json
from program import assay_json


@pytest.mark.parametrize("sampling", [[], ["--temperature", 5, "--top-k", 0, "--repetition-penalty", 2]])
def test_suppressed_tokens_are_not_picked_but_keep_their_logits(model, sampling):
    run = ["run", model, "--token-ids", "3,4", "-n", 24, "--ignore-eos", "--seed", 7, "--top-logits", 2]
    plain = assay_json(*run, *sampling)
    beyond_the_vocabulary = 258883
    edit_json(model / "generation_config.json", suppress_tokens=[*plain["tokens"], beyond_the_vocabulary])
    reply = assay_json(*run, *sampling)
    assert len(reply["tokens"]) == 24
    assert not set(reply["tokens"]) & set(plain["tokens"])
    assert reply["top_logits"][0] == plain["top_logits"][0]
    assert assay_json(*run, *sampling, "--ignore-generation-config")["tokens"] == plain["tokens"]
