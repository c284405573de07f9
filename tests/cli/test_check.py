from program import assay, assay_json, assert_holds, refusal

FILTER = ("--filter", "linear/bias")


def test_json_has_each_case_with_its_error():
    result = assay_json("check", *FILTER)
    assert (result["passed"], result["device"], result["notes"]) == (True, "cpu", [])
    assert all("linear/bias" in case["name"] and case["passed"] for case in result["cases"])
    assert 0 < result["worst_error"] == max(case["worst_error"] for case in result["cases"]) <= 1


def test_table_ends_with_the_verdict_and_progress_goes_aside():
    result = assay("check", *FILTER)
    assert_holds(result.stdout.splitlines()[-1], "cases passed on cpu", "%")
    assert "case 1 of " in result.stderr


def test_the_reference_against_itself_proves_nothing():
    assert "proves nothing" in assay("check", *FILTER, "--device", "reference").stderr
    assert "proves nothing" in assay_json("check", *FILTER, "--device", "reference")["notes"][0]


def test_a_filter_that_matches_nothing_is_an_error():
    assert_holds(refusal("check", "--filter", "nonesuch"), "--filter", "nonesuch", "attention")


def test_an_unknown_device_is_an_error():
    assert "--device" in refusal("check", "--device", "abacus")
