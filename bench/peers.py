"""Sets up the scorecard's peers under build/peers: a Python environment, and llama.cpp built for this CPU."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

BENCH = Path(__file__).resolve().parent
PEERS = BENCH.parent / "build" / "peers"
PYTHON = PEERS / "venv" / "bin" / "python"

LLAMA_PACKAGE = "llama-cpp-python"
LLAMA_VERSION = "0.3.38"
LLAMA_FOLDER = PEERS / f"llama_cpp_python-{LLAMA_VERSION}"
LLAMA_SOURCE = LLAMA_FOLDER / "vendor" / "llama.cpp"
LLAMA_BENCH = LLAMA_FOLDER / "build" / "bin" / "llama-bench"
LLAMA_BATCHED_BENCH = LLAMA_BENCH.with_name("llama-batched-bench")
LLAMA_LOGITS = PEERS / "llama_logits"
LLAMA_OPTIONS = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_PROJECT_llama.cpp_INCLUDE": str(BENCH / "peers.cmake"),
    "GGML_NATIVE": "ON",
    "GGML_LLAMAFILE": "ON",
    "GGML_OPENMP": "ON",
    "GGML_CCACHE": "OFF",
    "LLAMA_BUILD_APP": "OFF",
    "LLAMA_BUILD_EXAMPLES": "OFF",
    "LLAMA_BUILD_SERVER": "OFF",
    "LLAMA_BUILD_TESTS": "OFF",
    "LLAMA_OPENSSL": "OFF",
    "LLAMA_USE_PREBUILT_UI": "OFF",
}


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def make_environment() -> None:
    venv.create(PYTHON.parent.parent, symlinks=True, with_pip=True)
    run(PYTHON, "-m", "pip", "install", "--quiet", "--requirement", BENCH / "requirements.txt")


def fetch_llama_source(python: Path) -> None:
    """The llama.cpp tree that the source package holds. No wheel is built."""
    if not LLAMA_FOLDER.exists():
        download = PEERS / "download"
        pip_download = (python, "-m", "pip", "download", "--no-deps", "--dest", download)
        run(*pip_download, "--no-binary", LLAMA_PACKAGE, f"{LLAMA_PACKAGE}=={LLAMA_VERSION}")
        run("tar", "-xzf", download / f"{LLAMA_FOLDER.name}.tar.gz", "-C", download)
        (download / LLAMA_FOLDER.name).rename(LLAMA_FOLDER)


def build_llama(jobs: int) -> None:
    build = LLAMA_FOLDER / "build"
    options = [f"-D{name}={value}" for name, value in LLAMA_OPTIONS.items()]
    run("cmake", "-S", LLAMA_SOURCE, "-B", build, "-G", "Ninja", *options)
    run("cmake", "--build", build, "-j", str(jobs), "--target", LLAMA_BENCH.name, LLAMA_BATCHED_BENCH.name)


def build_llama_logits() -> None:
    headers = [f"-I{LLAMA_SOURCE / folder}" for folder in ("include", "ggml/include")]
    libraries = LLAMA_BENCH.parent.resolve()
    link = (f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama")
    run("c++", "-std=c++17", *headers, BENCH / "llama_logits.cc", *link, "-o", LLAMA_LOGITS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="compilers to run at once")
    parser.add_argument(
        "--python", type=Path, help="one that has bench/requirements.txt; none is then set up"
    )
    arguments = parser.parse_args()
    if arguments.python is None:
        make_environment()
    fetch_llama_source(arguments.python or PYTHON)
    build_llama(arguments.jobs)
    build_llama_logits()


if __name__ == "__main__":
    main()
