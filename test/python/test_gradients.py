"""Gradients of layers' inputs, and adapters that train."""

import numpy as np
import pytest
import torch
from torch import nn

import oracle_ops
import quant_opt
from formats import FORMATS, givens_rotation
from oracle import assert_close, assert_product, random_input, random_layer, to_float64
from quant_opt import HadamardRotation, Lora, Scheme

F16, BF16 = torch.float16, torch.bfloat16


def backward(module, shape, dtype=F16, device="cpu"):
    """An input, a gradient for the result, and that of the input."""
    x = random_input(shape, dtype, device).requires_grad_()
    y = module.to(device)(x)
    gradient = random_input(y.shape, dtype, device, seed=1)
    y.backward(gradient)
    return x.detach(), gradient, x.grad


def random_lora(k, n, wrap=lambda tensor: tensor, dtype=F16):
    a, b = (wrap(random_input(shape, dtype, seed=2) / 8) for shape in [(4, k), (n, 4)])
    return Lora(a, b, 0.5), to_float64(a.detach()), to_float64(b.detach())


def rotation_and_matrix(name, k):
    if name == "givens":
        givens = oracle_ops.random_givens(k)
        return givens_rotation(givens), givens(np.eye(k))
    return HadamardRotation(), oracle_ops.hadamard(np.eye(k))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("gptq3-act-order", F16),
        ("awq-gemm", BF16),
        ("hqq4", F16),
        ("nvfp4-modelopt", BF16),
        ("fp8-block", F16),
    ],
    ids=str,
)
def test_the_gradient_of_the_input(load, name, dtype, device):
    layer = FORMATS[name].make(192, 136, bias=True)
    linear = load(layer, FORMATS[name].writer)
    for leading in (1,), (2, 17), (0,):
        _, gradient, actual = backward(linear, (*leading, 192), dtype, device)
        assert_product(actual, gradient, layer.weight.T)


def test_gradients_pass_through_quantized_activations(load):
    layer = random_layer()
    linear = load(layer).with_parts(activations=Scheme.fp8())
    _, gradient, actual = backward(linear, (5, 128))
    assert_product(actual, gradient, layer.weight.T)


@pytest.mark.parametrize(
    ("name", "k"), [("givens", 256), ("hadamard", 128), ("hadamard", 384), ("hadamard", 48)]
)
@pytest.mark.parametrize("live", [False, True], ids=["constant", "trained"])
def test_rotations_and_adapters(load, name, k, live, device):
    layer, (rotation, matrix) = random_layer(k, 40, 16), rotation_and_matrix(name, k)
    lora, a, b = random_lora(k, 40, nn.Parameter) if live else random_lora(k, 40)
    linear = load(layer).with_parts(rotation=rotation, lora=lora)
    x, gradient, actual = backward(linear, (7, k), F16, device)

    before = np.eye(k) if name == "givens" else matrix
    total = matrix @ layer.weight + 0.5 * before @ a.T @ b.T
    assert_close(actual, to_float64(gradient) @ total.T, chained=True)
    with torch.no_grad():
        assert_close(linear(x), to_float64(x) @ total, chained=True)
    assert len(list(linear.parameters())) == (2 if live else 0)
    if live:
        outer = 0.5 * to_float64(gradient).T @ to_float64(x) @ before
        assert_close(lora.a.grad, b.T @ outer, chained=True)
        assert_close(lora.b.grad, outer @ a.T, chained=True)


def test_layers_see_a_step_of_training_and_a_new_adapter(load):
    layer, x = random_layer(), random_input((5, 128), F16)
    linear = load(layer)
    fused = quant_opt.Projections([linear])

    def check(lora):
        term = 0.5 * to_float64((lora.b @ lora.a).detach()).T if lora else 0
        with torch.no_grad():
            for y in linear(x), *fused(x):
                assert_close(y, to_float64(x) @ (layer.weight + term), chained=True)

    check(None)
    for wrap in torch.clone, nn.Parameter:
        linear.lora = random_lora(128, 24, wrap, torch.float32)[0]
        check(linear.lora)
    before = linear.lora.b.detach().clone()
    fused(x)[0].sum().backward()
    torch.optim.SGD(fused.parameters(), lr=0.01).step()
    assert not torch.equal(linear.lora.b, before)
    check(linear.lora)


def test_fused_layers_have_gradients(load, device):
    layers = [random_layer(128, 128, seed=seed) for seed in range(4)]
    output, *linears = map(load, layers)
    weight = nn.Parameter(random_input(128, torch.float32).abs() + 0.5)
    mlp = quant_opt.GatedMLP(*linears, norm=quant_opt.RMSNorm(weight), residual=True).to(device)
    residual = quant_opt.ResidualLinear(output).to(device)
    x = random_input((7, 128), F16, device).requires_grad_()
    gradient = random_input((7, 128), F16, device, seed=1)
    actual = torch.autograd.grad(mlp(residual(x, x)), [x, weight], gradient)

    first, gate, up, down = (torch.from_numpy(layer.weight) for layer in layers)
    inputs = [t.detach().cpu().double().requires_grad_() for t in (x, weight)]
    hidden = inputs[0] @ first + inputs[0]
    normed = hidden * (hidden.square().mean(1, keepdim=True) + 1e-5).rsqrt() * inputs[1]
    y = (normed @ gate * (normed @ gate).sigmoid() * (normed @ up)) @ down + hidden
    for ours, exact in zip(
        actual, torch.autograd.grad(y, inputs, gradient.cpu().double()), strict=True
    ):
        assert_close(ours.half(), exact.numpy(), chained=True)


def test_autocast_narrows_the_input(load):
    layer, x = random_layer(), random_input((5, 128), torch.float32)
    linear = load(layer)
    assert linear(x).dtype == torch.float32
    with torch.autocast("cpu", BF16):
        assert_product(linear(x), x.bfloat16(), layer.weight)


def test_peft_trains_saves_and_loads_an_adapter(load, tmp_path, device):
    peft = pytest.importorskip("peft")
    layers = random_layer(128, 64, bias=True), random_layer(64, 24)
    x = random_input((16, 128), F16, device)

    def base():
        return nn.Sequential(nn.RMSNorm(128, 1e-5, dtype=F16), *map(load, layers)).to(device)

    torch.manual_seed(0)
    model = peft.get_peft_model(base(), peft.LoraConfig(r=4, lora_alpha=8, target_modules=["1"]))
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.01), []
    for _ in range(10):
        losses.append(model(x).float().square().sum())
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert losses[-1] < 0.7 * losses[0]

    model.save_pretrained(tmp_path)
    a, b = (to_float64(t) for t in peft.get_peft_model_state_dict(model).values())
    normed = oracle_ops.rms_norm(to_float64(x), 1, 1e-5)
    hidden = normed @ (layers[0].weight + 2 * a.T @ b.T) + layers[0].bias
    y = peft.PeftModel.from_pretrained(base(), tmp_path)(x)
    assert_close(y, hidden @ layers[1].weight, chained=True)
