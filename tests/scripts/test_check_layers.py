import pytest
from check_layers import find_faults, find_public_faults


def faults(tmp_path, source, include):
    path = tmp_path / source
    path.parent.mkdir(parents=True)
    path.write_text(f"#include {include}\n")
    return list(find_faults(tmp_path))


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("engine/a.cpp", '"graph/backend.hpp"'),
        ("api/a.cpp", '"backends/cpu/cpu_backend.hpp"'),
        ("backends/cpu/steps/a.cpp", '"backends/cpu/step.hpp"'),
        ("base/a.cpp", "<unistd.h>"),
        ("suites/a.cpp", '"assay/assay.hpp"'),
        ("suites/a.cpp", '"measure/bench.hpp"'),
    ],
)
def test_allowed_includes_pass(tmp_path, source, include):
    assert faults(tmp_path, source, include) == []


@pytest.mark.parametrize(
    ("source", "include", "words"),
    [
        ("graph/a.cpp", '"engine/engine.hpp"', "graph comes before engine"),
        ("backends/cpu/a.cpp", '"formats/checkpoint.hpp"', "only base and graph"),
        ("backends/cpu/a.cpp", '"backends/reference/a.hpp"', "only base and graph"),
        ("engine/a.cpp", '"backends/cpu/cpu_backend.hpp"', "only api"),
        ("engine/a.cpp", '"../cli/a.hpp"', "start with a layer"),
        ("suites/a.cpp", '"graph/graph.hpp"', "through the public API"),
        ("suites/a.cpp", '"engine/engine.hpp"', "through the public API"),
        ("suites/a.cpp", '"backends/cpu/cpu_backend.hpp"', "only api"),
        ("suites/a.cpp", '"api/public/access.hpp"', "behind the public classes"),
        ("cli/a.cpp", "<sys/ioctl.h>", "operating system"),
    ],
)
def test_other_includes_are_named(tmp_path, source, include, words):
    (fault,) = faults(tmp_path, source, include)
    assert words in fault


def test_public_code_includes_only_public_and_standard_headers(tmp_path):
    includes = ['"assay/graph.hpp"', "<assay/assay.hpp>", "<string_view>", '"base/dtype.hpp"', "<fmt/core.h>"]
    (tmp_path / "a.hpp").write_text("".join(f"#include {include}\n" for include in includes))
    assert [fault.split(": ")[1] for fault in find_public_faults(tmp_path)] == [
        "base/dtype.hpp",
        "fmt/core.h",
    ]
