import json

import pytest
from program import assay, assay_json, assert_holds, refusal

MACHINE = {"cpu": "Some CPU", "isa": "avx2", "threads": 2, "bandwidth_gb_s": 32.0, "peak_gflop_s": 190.0}


def row(name, us, **more):
    return {"name": name, "device": "cpu", "samples_us": [us * (1 + i % 5 / 200) for i in range(50)]} | more


def report(*rows, **machine):
    return {"format": 1, "machine": MACHINE | machine, "rows": list(rows), "unknown": [1]}


@pytest.fixture
def files(tmp_path):
    def write(old, new):
        paths = tmp_path / "old.json", tmp_path / "new.json"
        for path, content in zip(paths, (old, new), strict=True):
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return paths

    return write


def test_a_slower_row_fails_and_is_named(files):
    paths = files(report(row("add", 10), row("gelu", 20)), report(row("gelu", 26), row("add", 10)))
    lines = assay("compare", *paths, status=1).stdout.splitlines()
    assert [line.split()[0] for line in lines if "SLOWER" in line] == ["gelu"]

    result = assay_json("compare", *paths, status=1)
    assert result["passed"] is False
    assert [each["change"] for each in result["rows"]] == ["same", "slower"]
    assert result["rows"][1]["slowdown"] == pytest.approx(1.3)
    assert assay_json("compare", *paths, "--threshold", 0.4)["passed"] is True


def test_a_slower_machine_excuses(files):
    paths = files(report(row("add", 10)), report(row("add", 13), bandwidth_gb_s=25, peak_gflop_s=150))
    assert assay_json("compare", *paths)["rows"][0]["change"] == "slower_machine"


def test_a_rows_quietest_readings_count(files):
    old = report(row("add", 10, bandwidth_gb_s=20, bandwidth_readings_gb_s=[20, 20, 20, 30, 30]))
    paths = files(old, report(row("add", 15, bandwidth_gb_s=20)))
    assert assay_json("compare", *paths)["rows"][0]["machine_slowdown"] == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("old_us", "new_us", "timing", "change"),
    [
        (0.4, 0.8, {}, "too_short"),
        (0.4, 8, {}, "slower"),
        (0.4, 0.8, {"calls_per_sample": 500}, "slower"),
        (40, 80, {"launches": 100, "steps": 10}, "too_short"),
        (40, 80, {"launches": 10, "steps": 10}, "slower"),
        (40, 80, {"launches": 0, "steps": 100}, "too_short"),
    ],
)
def test_under_a_microsecond_for_each_timed_span_convicts_nothing(files, old_us, new_us, timing, change):
    paths = files(report(row("add", old_us, **timing)), report(row("add", new_us, **timing)))
    assert assay_json("compare", *paths, status=int(change == "slower"))["rows"][0]["change"] == change


@pytest.mark.parametrize("key", ["bytes", "flops"])
def test_rows_that_did_different_work_bring_a_warning(files, key):
    paths = files(report(row("qkv", 10, **{key: 100})), report(row("qkv", 10, **{key: 200})))
    assert "same model and options" in assay("compare", *paths).stderr


def test_vanished_and_new_rows_are_reported(files):
    paths = files(report(row("add", 1), row("gelu", 1)), report(row("add", 1), row("gelu", 1, device="cuda")))
    result = assay_json("compare", *paths)
    assert result["vanished"] == [{"name": "gelu", "device": "cpu"}]
    assert result["added"] == [{"name": "gelu", "device": "cuda"}]
    assert "1 vanished, 1 new" in assay("compare", *paths).stdout


def test_no_row_in_common_is_an_error(files):
    message = refusal("compare", *files(report(row("add", 1)), report(row("gelu", 1))))
    assert_holds(message, "no row in common", "old.json", "new.json")


@pytest.mark.parametrize(("key", "value"), [("cpu", "Other"), ("isa", "avx512"), ("threads", 4)])
def test_different_machines_bring_a_warning(files, key, value):
    result = assay("compare", *files(report(row("add", 1)), report(row("add", 1), **{key: value})), "--json")
    [warning] = json.loads(result.stdout)["warnings"]
    assert_holds(warning, "machines differ", key, str(value))
    assert warning in result.stderr


def test_a_lone_sample_brings_a_warning(files):
    lone = report(row("add", 1, samples_us=[1]))
    assert "--iterations" in assay("compare", *files(lone, lone)).stderr


def test_noise_that_could_hide_a_slowdown_brings_a_warning(files):
    noisy = report(row("add", 1, samples_us=list(range(1, 51))))
    assert "may hide a slowdown" in assay("compare", *files(noisy, noisy)).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(files, encoding):
    saved = (json.dumps(report(row("é", 1)), indent=1, ensure_ascii=False) + "\n\n").replace("\n", "\r\n")
    assert (
        assay_json("compare", *files(saved.encode(encoding), report(row("é", 1))))["rows"][0]["name"] == "é"
    )


def test_a_name_cannot_forge_a_line(files):
    forged = report(row("add\npassed\x1b[2J", 1))
    output = assay("compare", *files(forged, forged)).stdout
    assert "\x1b" not in output
    assert len(output.splitlines()) == 4


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not valid JSON"),
        (b"row  device  median", "not valid JSON"),
        ([], "an object"),
        (report(row("add", 1)) | {"format": 2}, "format: found 2"),
        (report(row("add", 1)) | {"machine": None}, "machine: found no value"),
        (report(row("add", 1), peak_gflop_s=0), "machine.peak_gflop_s: found 0"),
        (report(), "rows: found an empty list"),
        (report(7), "rows[0]: found 7"),
        (report(row(None, 1)), "rows[0].name"),
        (report(row("add", 1), row("b", 1, samples_us=[])), "rows[1].samples_us"),
        (report(row("add", 1, samples_us=[1, "2"])), "rows[0].samples_us[1]"),
        (report(row("add", -1)), "rows[0].samples_us[0]"),
        (report(row("add", 1e300)), "rows[0].samples_us[0]"),
    ],
)
def test_a_malformed_file_is_named_with_its_field(files, content, words):
    assert_holds(refusal("compare", *files(report(row("add", 1)), content)), "new.json", words)


def test_a_missing_file_and_a_negative_threshold_are_errors(files, tmp_path):
    old, new = files(report(row("add", 1)), report(row("add", 1)))
    assert "absent.json" in refusal("compare", old, tmp_path / "absent.json")
    assert "--threshold" in refusal("compare", old, new, "--threshold", -0.1)


def test_reads_a_real_run(files, model):
    sizes = ("--prompt", 4, "--generate", 2, "--depth", 0, "--batch", 1, "--iterations", 3)
    run = assay("bench", "model", model, "--device", "reference", *sizes, "--json").stdout.encode()
    assert [each["change"] for each in assay_json("compare", *files(run, run))["rows"]] == ["same", "same"]


def test_reads_a_real_profile(files, model):
    sizes = ("--prompt", 4, "--generate", 2, "--iterations", 3)
    run = assay_json("profile", model, "--device", "reference", *sizes)
    assert {each["steps"] for each in run["rows"]} == {1, 2}
    compared = assay_json("compare", *files(run, run))["rows"]
    assert [(each["name"], each["change"]) for each in compared] == [
        (each["name"], "same") for each in run["rows"]
    ]
