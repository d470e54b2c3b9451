"""The released IREE compiles what `--quant-to-iree` writes, and runs it where there is a GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import oracle_ops
from oracle import assert_close, random_input, to_float64
from test_examples import random_gptq

ROOT = Path(__file__).parents[2]
FOR_CUDA = "--iree-hal-target-device=cuda --iree-cuda-target=sm_80"


def shell(commands, folder):
    path = os.pathsep.join(map(str, [ROOT / "build/bin", Path(sys.executable).parent]))
    environment = os.environ | {"PATH": path + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(
        ["bash", "-ec", commands], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """A folder in which the guide has been followed, but for its last command; and that one."""
    section = (ROOT / "docs/iree.md").read_text().split("\n## ")[1]
    *steps, run = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    folder = tmp_path_factory.mktemp("iree")
    (folder / "examples").symlink_to(ROOT / "examples")
    assert "repacked on every call" not in shell("".join(steps), folder).stderr
    return folder, run


def test_the_guide_leaves_iree_nothing_to_generate(guide):
    folder, _ = guide
    assert "linalg." in (folder / "build/iree/input.mlir").read_text()
    assert "linalg." not in (folder / "build/iree/kernels.mlir").read_text()
    kernels = re.findall(rb"\.entry (\w+)", (folder / "build/iree/mlp.vmfb").read_bytes())
    families = {re.sub(rb"_[a-z]+\d+$", b"", name) for name in kernels}
    assert families == {b"general", b"matmul_256x1024", b"matmul_512x256"}


def test_the_export_agrees_with_pytorch_on_the_cpu(guide):
    folder, run = guide
    shell(
        "iree-compile build/iree/input.mlir --iree-hal-target-device=local "
        "--iree-hal-local-target-device-backends=llvm-cpu --iree-llvmcpu-target-cpu=host "
        "-o build/iree/cpu.vmfb",
        folder,
    )
    run = run.replace("--device=cuda", "--device=local-sync").replace("mlp.vmfb", "cpu.vmfb")
    assert "[SUCCESS]" in shell(run, folder).stdout


def test_the_guide_agrees_with_pytorch_on_the_gpu(guide, hopper):
    folder, run = guide
    assert "[SUCCESS]" in shell(run, folder).stdout


def constant(tensor, type_):
    return f'arith.constant dense<"0x{tensor.numpy().tobytes().hex()}"> : tensor<{type_}>'


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A folder with a module of constant weights, where IREE's kernel runs between two of ours."""
    (codes, scales, zeros), weight = random_gptq(128, 128, seed=1)
    folder = tmp_path_factory.mktemp("mixed")
    (folder / "mixed.mlir").write_text(f"""
        !x = tensor<20x128xf16>
        !w = tensor<128x128xf16>
        func.func @main(%x: !x) -> (!x, !x) {{
          %codes = {constant(codes, "16x128xi32")}
          %scales = {constant(scales, "1x128xf16")}
          %zeros = {constant(zeros, "1x16xi32")}
          %w = quant_ext.dequantize %codes, %scales, %zeros format(<code = ui4,
              packing = <axis = 0>, block = [128, 1], scale = f16, zero_packing = <axis = 1>>)
              : tensor<16x128xi32>, tensor<1x128xf16>, tensor<1x16xi32> -> !w
          %empty = tensor.empty() : !x
          %first = quant_ext.matmul ins(%x, %w : !x, !w) outs(%empty : !x) -> !x
          %gated = quant_ext.gate silu %first, %x : !x, !x -> !x
          %soft = linalg.softmax dimension(1) ins(%gated : !x) outs(%empty : !x) -> !x
          %second = quant_ext.matmul ins(%soft, %w : !x, !w) outs(%empty : !x) -> !x
          return %first, %second : !x, !x
        }}""")
    shell(
        "quant-opt mixed.mlir --allow-unregistered-dialect --quant-to-iree -o kernels.mlir\n"
        f"iree-compile kernels.mlir {FOR_CUDA} -o mixed.vmfb",
        folder,
    )
    return folder, weight


def test_iree_generates_the_rest(mixed):
    kernels = b" ".join(re.findall(rb"\.entry (\w+)", (mixed[0] / "mixed.vmfb").read_bytes()))
    assert b"softmax" in kernels
    assert b"matmul_128x128" in kernels


def test_our_kernels_and_irees_run_in_turn(mixed, hopper):
    folder, weight = mixed
    x = random_input((20, 128), torch.float16)
    np.save(folder / "x.npy", x.numpy())
    shell(
        "iree-run-module --device=cuda --module=mixed.vmfb --input=@x.npy "
        "--output=@first.npy --output=@second.npy",
        folder,
    )
    first = to_float64(x) @ weight
    powers = np.exp(oracle_ops.gated("silu", np.hstack([first, to_float64(x)])))
    second = powers / powers.sum(axis=1, keepdims=True) @ weight
    assert_close(torch.from_numpy(np.load(folder / "first.npy")), first)
    assert_close(torch.from_numpy(np.load(folder / "second.npy")), second, chained=True)
