"""Our probes against likwid-bench's. A slow probe would flatter every share."""

import re
import shutil
from pathlib import Path

from processes import output_of
from runners import Report, assay_bench
from score_table import RATIO, Score, Target

BANDWIDTH = Target("Memory bandwidth probe against likwid-bench", RATIO, 0.95)
PEAK = Target("f32 peak probe against likwid-bench", RATIO, 0.95)

# likwid's load and multiply-add kernels, by our target.
KERNELS = {
    "avx2": ("load_avx", "peakflops_sp_avx_fma"),
    "avx512": ("load_avx512", "peakflops_sp_avx512_fma"),
}


def can_check(machine: Report) -> bool:
    return machine["isa"] in KERNELS and shutil.which("likwid-bench") is not None


def likwid_giga_per_s(kernel: str, size: str, threads: int, counter: str) -> float:
    output = output_of("likwid-bench", "-t", kernel, "-W", f"N:{size}:{threads}")
    [mega_per_s] = re.findall(rf"^{counter}:\s*([\d.]+)", output, re.MULTILINE)
    return float(mega_per_s) / 1000


def measure(program: Path, machine: Report) -> dict[str, float]:
    """Ours run between likwid's two, so that each pair is close in time."""
    (load, multiply_add), threads = KERNELS[machine["isa"]], machine["threads"]
    gb_s = likwid_giga_per_s(load, "1GB", threads, "MByte/s")
    ours = assay_bench(program, threads, "limits")["machine"]
    return {
        "bandwidth_gb_s": ours["bandwidth_gb_s"],
        "peak_gflop_s": ours["peak_gflop_s"],
        "likwid_gb_s": gb_s,
        "likwid_gflop_s": likwid_giga_per_s(multiply_add, f"{16 * threads}kB", threads, "MFlops/s"),
    }


def scores(figures: dict[str, float]) -> list[Score]:
    pairs = (
        (BANDWIDTH, figures["bandwidth_gb_s"], figures["likwid_gb_s"], "GB/s"),
        (PEAK, figures["peak_gflop_s"], figures["likwid_gflop_s"], "GFLOP/s"),
    )
    return [
        Score(target, ours / peer, f"{ours:.1f} against {peer:.1f} {unit}")
        for target, ours, peer, unit in pairs
    ]
