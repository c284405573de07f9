"""`assay bench`. Nothing here depends on how fast the machine is."""

import statistics

import pytest
from checkpoints import read_safetensors
from program import assay, assay_json, assert_holds, refusal

ONCE = ("--warmup", 0, "--iterations", 1)
SMALL = ("--prompt", 8, "--generate", 2, "--depth", 0, "--batch", 1)
ROW_KEYS = {"name", "device", "median_us", "p95_us", "best_us", "mean_us", "bytes", "flops", "limit_share"}


def names(report):
    return [row["name"] for row in report["rows"]]


def test_limits_fill_the_machine_object():
    report = assay_json("bench", "limits", "--threads", 1, *ONCE)
    rows = {row["name"]: row for row in report["rows"]}
    assert {"l2 bandwidth", "memory bandwidth", "f32 peak", "int8 peak", "launch"} <= rows.keys()
    assert all(row.keys() >= ROW_KEYS and len(row["samples_us"]) == 1 for row in rows.values())
    assert (report["format"], report["machine"]["threads"]) == (1, 1)
    assert report["machine"]["bandwidth_gb_s"] == rows["memory bandwidth"]["bandwidth_gb_s"]
    assert report["machine"]["peak_gflop_s"] == rows["f32 peak"]["peak_gflop_s"]


def test_model_figures_follow_from_the_samples_and_the_rows_own_limits(model):
    sizes = ("--prompt", 20, "--generate", 3, "--depth", 300, "--batch", "1,2")
    report = assay_json("bench", "model", model, *sizes, "--iterations", 2)
    assert [(row["name"], row["tokens"]) for row in report["rows"]] == [
        ("prefill 20 depth 300 batch 1", 20),
        ("decode 3 depth 300 batch 1", 3),
        ("decode 3 depth 300 batch 2", 6),
    ]
    for row in report["rows"]:
        assert row["median_us"] == pytest.approx(statistics.median(row["samples_us"]))
        assert row["tokens_per_s"] == pytest.approx(row["tokens"] / row["median_us"] * 1e6)
        least_ns = max(row["bytes"] / row["bandwidth_gb_s"], row["flops"] / row["peak_gflop_s"])
        assert row["limit_share"] == pytest.approx(least_ns / 1000 / row["median_us"])
    assert report["model"]["weight_bytes"] == len(read_safetensors(model / "model.safetensors")[1])


def test_table_goes_to_standard_output_and_progress_to_standard_error(model):
    (model / "model.safetensors").unlink()
    result = assay("bench", "model", model, "--random-weights", "--filter", "decode", *SMALL, *ONCE)
    assert_holds(result.stdout, "tokens/s", "decode 2 depth 0 batch 1", "random weights", "peak memory")
    assert "prefill" not in result.stdout
    assert "loading" in result.stderr
    assert "loading" not in result.stdout


def test_each_device_of_a_list_gets_its_rows(model):
    rows = assay_json("bench", "model", model, "--device", "cpu,reference", *SMALL, *ONCE)["rows"]
    assert [row["device"] for row in rows] == ["cpu", "cpu", "reference", "reference"]
    assert [row["limit_share"] is None for row in rows] == [False, False, True, True]


def test_default_depth_past_the_context_is_left_out_with_a_note(model):
    report = assay_json("bench", "model", model, "--prompt", 0, "--generate", 2, "--batch", 1, *ONCE)
    assert names(report) == ["decode 2 depth 0 batch 1"]
    [note] = report["notes"]
    assert_holds(note, "depth 4096", "2048")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--depth", 4096), ("depth 4096", "2048")),
        (("--iterations", 0), ("--iterations",)),
        (("--batch", 0), ("--batch",)),
        (("--prompt", 0, "--generate", 0), ("nothing to measure",)),
        (("--filter", "matmul"), ("--filter", "matmul", "decode 128")),
        (("--device", "cpu,abacus"), ("abacus",)),
    ],
)
def test_model_refusals(model, arguments, words):
    assert_holds(refusal("bench", "model", model, *arguments), *words)


def test_suite_refusals():
    assert_holds(refusal("bench", "everything"), "everything", "limits")
    assert_holds(refusal("bench", "limits", "--device", "reference"), "reference", "no limits")
