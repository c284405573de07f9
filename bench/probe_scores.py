"""Our probes against likwid-bench's. A slow probe would flatter every share."""

import re
import shutil

from processes import output_of
from score_table import RATIO, Score, Target, format_table
from selection import Section
from sitting import Sitting

BANDWIDTH = Target("Memory bandwidth probe against likwid-bench", RATIO, 0.95)
PEAK = Target("f32 peak probe against likwid-bench", RATIO, 0.95)

# likwid's load and multiply-add kernels, by our target.
KERNELS = {
    "avx2": ("load_avx", "peakflops_sp_avx_fma"),
    "avx512": ("load_avx512", "peakflops_sp_avx512_fma"),
}


def likwid_giga_per_s(kernel: str, size: str, threads: int, counter: str) -> float:
    output = output_of("likwid-bench", "-t", kernel, "-W", f"N:{size}:{threads}")
    [mega_per_s] = re.findall(rf"^{counter}:\s*([\d.]+)", output, re.MULTILINE)
    return float(mega_per_s) / 1000


def measure(sitting: Sitting, _: Section) -> str:
    """Ours run between likwid's two, so that each pair is close in time."""
    isa, threads = sitting.limits["machine"]["isa"], sitting.threads
    if isa not in KERNELS or shutil.which("likwid-bench") is None:
        return "The probes were not checked: that takes likwid-bench and an x86 CPU."
    load, multiply_add = KERNELS[isa]
    gb_s = likwid_giga_per_s(load, "1GB", threads, "MByte/s")
    machine = sitting.bench("limits")["machine"]
    gflop_s = likwid_giga_per_s(multiply_add, f"{16 * threads}kB", threads, "MFlops/s")
    sitting.raw["likwid-bench"] = {"gb_s": gb_s, "gflop_s": gflop_s}

    pairs = (
        (BANDWIDTH, machine["bandwidth_gb_s"], gb_s, "GB/s"),
        (PEAK, machine["peak_gflop_s"], gflop_s, "GFLOP/s"),
    )
    scores = [
        Score(target, ours / peer, f"{ours:.1f} against {peer:.1f} {unit}")
        for target, ours, peer, unit in pairs
    ]
    return format_table({"Measured": scores})


SECTION = Section("probes", "Probes of the limits", measure)
