"""A compiler launcher that turns clang's AVX-512 code into AVX2 code with the same results.

Most intrinsics are plain vector operations in LLVM's IR, which it splits for a narrower machine. The rest
become calls into instructions.cpp, so one that is missing there fails to link.
"""

import re
import subprocess
import sys

# The instructions that the kernels write as assembly, with the type of their operands.
ASSEMBLY = {"vdpbf16ps": "<16 x float>", "vpdpbusd": "<8 x i64>"}


def lower(ir: str) -> str:
    ir = re.sub(r",\+(avx512\w+|evex512)", "", ir)
    ir = re.sub(r"@llvm\.x86\.avx512\.([\w.]+)", lambda name: "@emulated_" + name[1].replace(".", "_"), ir)
    ir = re.sub(
        r"^declare .*@emulated_.*", lambda line: line[0].replace(" immarg", ""), ir, flags=re.MULTILINE
    )
    # The empty assembly that only steers the compiler needs a register of the full width.
    ir = re.sub(r'call (<[^>]*>) asm sideeffect "", "=v,[^"]*"\((.*?)\).*', r"bitcast \2 to \1", ir)
    for name, vector in ASSEMBLY.items():
        ir, uses = re.subn(f'asm "{name}[^"]*", "[^"]*"', f"@emulated_{name}", ir)
        ir += f"declare {vector} @emulated_{name}({vector}, {vector}, {vector})\n" if uses else ""
    return ir


def main() -> None:
    command = sys.argv[1:]
    if command[-1].endswith("probe_kernels.cpp"):  # They only measure, and no test here runs them.
        sys.exit(subprocess.call(command))
    at = command.index("-o") + 1
    output, command[at] = command[at], "-"
    emit = [word for word in command if word != "-c"] + [
        "-S",
        "-emit-llvm",
        "-Xclang",
        "-disable-llvm-passes",
    ]
    ir = subprocess.run(emit, check=True, stdout=subprocess.PIPE, text=True).stdout
    build = [command[0], "-O1", "-fPIC", "-ffp-contract=off", "-x", "ir", "-c", "-", "-o", output]
    subprocess.run(build, check=True, input=lower(ir), text=True)


if __name__ == "__main__":
    main()
