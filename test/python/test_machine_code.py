"""What ptxas makes of our kernels, as NVIDIA's disassembler shows it.

A `wgmma` uses its registers until a later wait. ptxas does not always keep other instructions
off them, and whether that then shows on a GPU is a matter of timing.
"""

import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path

import pytest
import torch

import oracle
import quant_opt
from formats import FORMATS
from oracle import random_layer

COMPILE = Path(__file__).parents[2] / "build/bin/quant-compile"
NVFP4 = FORMATS["nvfp4-modelopt"]
INSTRUCTION = re.compile(r"\s*/\*\w+\*/\s+(@\S+ )?([\w.]+) ?([^;]*);")


def disassemble(ir, folder):
    """Each instruction's predicate, name and operands, and the position of each label."""
    cubin = folder / "kernels.cubin"
    subprocess.run([COMPILE, "-", "--emit=cubin", "-o", cubin], input=ir, text=True, check=True)
    program = distribution("nvidia-cuda-nvdisasm").locate_file("nvidia/cu13/bin/nvdisasm")
    listing = subprocess.run([program, "-c", cubin], capture_output=True, text=True, check=True)
    code, labels = [], {}
    for line in listing.stdout.splitlines():
        if match := INSTRUCTION.match(line):
            code.append(match.groups())
        elif line.endswith(":"):
            labels[line[:-1]] = len(code)
    return code, labels


def find_hazards(code, labels):
    """Follows every path, with the sums and the weights of the batches that are in flight."""
    hazards, seen = set(), set()
    paths = [(start, (), frozenset()) for name, start in labels.items() if name.startswith(".text")]
    while paths:
        state = at, batches, open_batch = paths.pop()
        if state in seen or at == len(code):
            continue
        seen.add(state)
        predicate, name, operands = code[at]
        registers = [int(number) for number in re.findall(r"\bR(\d+)", operands)]
        if "GMMA" in name:
            count = int(re.search(r"64x(\d+)", name)[1]) // 2
            open_batch |= {registers[0] + i for i in range(count)}
            open_batch |= {registers[1] + i for i in range(4)}
            if "gsb0" in operands:
                batches, open_batch = (*batches[-3:], open_batch), frozenset()
        elif name.startswith("WARPGROUP.DEPBAR"):
            batches = batches[::-1][: int(operands.split(",")[1], 16)][::-1]
        elif open_batch.union(*batches).intersection(registers):
            hazards.add(f"{name} {operands}")
        if name.startswith("BRA"):
            paths.append((labels[re.search(r"`\((.*)\)", operands)[1]], batches, open_batch))
        if predicate or not (name == "EXIT" or (name == "BRA" and operands.startswith("`"))):
            paths.append((at + 1, batches, open_batch))
    return hazards


def linear(load, k, n):
    return load(random_layer(k, n, 128), oracle.gptq_v2)


def gated(load):
    return quant_opt.GatedMLP(linear(load, 512, 28672), None, linear(load, 14336, 512))


def adapted(load):
    layer = linear(load, 2048, 2048)
    layer.lora = quant_opt.Lora(torch.ones(256, 2048), torch.ones(2048, 256))
    return layer


def narrow(scheme):
    return lambda load: quant_opt.Linear(linear(load, 1024, 8192).quantized, activations=scheme)


LAYERS = {
    "gated": gated,
    "plain-weights": adapted,
    "odd-width": lambda load: load(NVFP4.make(512, 8191), NVFP4.writer),
    "fp8-input": narrow(quant_opt.Scheme.fp8()),
    "int8-input": narrow(quant_opt.Scheme.int8((1, 128))),
}


@pytest.mark.parametrize("name", LAYERS)
def test_nothing_touches_the_registers_of_a_running_wgmma(name, load, tmp_path):
    code, labels = disassemble(LAYERS[name](load).ir(torch.float16), tmp_path)
    assert any("GMMA" in instruction[1] for instruction in code)
    assert not find_hazards(code, labels)
