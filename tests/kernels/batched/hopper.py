"""Compile every launch for an H100, which needs no card, and print what each kernel uses.

This runs in a process of its own: once Triton's interpreter is on, nothing can be compiled.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from topicbounds.kernels.batched import fused, fusion
from topicbounds.kernels.batched.device import Device
from topicbounds.kernels.batched.updates import Style

reports = {}


def compile_only(kernel, grid, arguments, constants, options):
    given = dict(zip(kernel.arg_names, arguments, strict=False))
    signature = {name: mangle_type(value) for name, value in given.items()}
    key = str((kernel.__name__, constants, signature))
    if key in reports:
        return
    aligned = {
        (place,): [["tt.divisibility", 16]]
        for place, value in enumerate(arguments)
        if torch.is_tensor(value)
    }
    source = ASTSource(
        kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
    reports[key] = {
        "kernel": kernel.__name__,
        **constants,
        "double": arguments[0].dtype == torch.float64,
        "shared": compiled.metadata.shared,
        "tensor_cores": "mma" in compiled.asm["ptx"],
        **resources(compiled.asm["cubin"]),
    }


def resources(cubin):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(cubin)
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
        usage = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    return {"registers": int(registers), "spilled": int(stack)}


if __name__ == "__main__":
    fused.run = compile_only
    device = Device(torch.device("cpu"))
    for shape, modes in json.loads(sys.argv[1]):
        fusion.product_error(device, shape)
        for mode in modes:
            fusion.advance_error(device, shape, Style(*mode))
    json.dump(list(reports.values()), sys.stdout)
