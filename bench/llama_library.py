"""Calls into libllama."""

import ctypes
import os
import re
import sys
from functools import cache
from pathlib import Path

from peers import LLAMA_BENCH
from processes import MeasurementError

# Values of llama_ftype. The first fills a KV cache soonest.
QUANTIZED_TYPES = {"Q4_0": 2, "Q8_0": 7, "Q4_K_M": 15}

LogCallback = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
LOG_LEVEL_ERROR = 4


class QuantizeParams(ctypes.Structure):
    """The start of llama_model_quantize_params, and more than enough room for the rest."""

    _fields_ = (("nthread", ctypes.c_int32), ("ftype", ctypes.c_int), ("rest", ctypes.c_uint64 * 62))


def print_errors(level: int, text: bytes, _: int | None) -> None:
    if level == LOG_LEVEL_ERROR:
        sys.stderr.write(text.decode(errors="replace"))


PRINT_ERRORS = LogCallback(print_errors)  # Must outlive the calls into the library.


@cache
def library() -> ctypes.CDLL:
    path = LLAMA_BENCH.with_name("libllama.dylib" if sys.platform == "darwin" else "libllama.so")
    if not path.exists():
        raise MeasurementError(f"{path} is missing. Run bench/peers.py.")
    llama = ctypes.CDLL(str(path))
    llama.llama_print_system_info.restype = ctypes.c_char_p
    llama.llama_model_quantize_default_params.restype = QuantizeParams
    llama.llama_log_set(PRINT_ERRORS, None)
    return llama


def features() -> list[str]:
    """What llama.cpp says that it was compiled for. A build without wide vectors is no peer."""
    found = re.findall(r"(\w+) = 1\b", library().llama_print_system_info().decode())
    if not {"AVX2", "NEON"} & set(found):
        raise MeasurementError(f"llama.cpp reports neither AVX2 nor NEON, only: {' '.join(found)}")
    return found


def quantize(source: Path, destination: Path, kind: str) -> None:
    """As llama-quantize does with no options."""
    params = library().llama_model_quantize_default_params()
    params.ftype = QUANTIZED_TYPES[kind]
    if library().llama_model_quantize(os.fsencode(source), os.fsencode(destination), ctypes.byref(params)):
        raise MeasurementError(f"llama.cpp could not quantize {source} to {kind}.")
