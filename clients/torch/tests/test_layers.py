"""Layers and options that PyTorch's samples of its ops leave out, against the CPU."""

import copy
from functools import partial

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import tensorwire as tw
import tensorwire_torch


def value_and_gradient(f, x, device):
    x = x.detach().to(device).requires_grad_()
    y = f(x)
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    return y.cpu(), torch.autograd.grad(y, x, weights.to(device))[0].cpu()


def assert_agrees(f, x, on_device=None):
    found, expected = value_and_gradient(on_device or f, x, "tw"), value_and_gradient(f, x, "cpu")
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


def resize(mode, **options):
    return partial(functional.interpolate, mode=mode, **options)


IMAGE_OPS = {
    "max": partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1),
    "max_ceil": partial(functional.max_pool2d, kernel_size=3, stride=2, ceil_mode=True),
    "max_dilated": partial(functional.max_pool2d, kernel_size=3, padding=1, dilation=2),
    "avg": partial(functional.avg_pool2d, kernel_size=3, stride=2, padding=1, ceil_mode=True),
    "adaptive_avg": partial(functional.adaptive_avg_pool2d, output_size=(7, 5)),
    "adaptive_max": partial(functional.adaptive_max_pool2d, output_size=(7, 50)),
    "nearest": resize("nearest", size=(82, 94)),
    "nearest_exact": resize("nearest-exact", size=(41, 23)),
    "bilinear": resize("bilinear", scale_factor=2.0),
    "bicubic": resize("bicubic", scale_factor=1.7),
    "bilinear_antialiased": resize("bilinear", size=(7, 50), antialias=True, align_corners=True),
    "bicubic_antialiased": resize("bicubic", scale_factor=0.3, antialias=True),
    "lanczos": resize("lanczos", size=(9, 50), antialias=True),
    "reflect": partial(functional.pad, pad=(3, -2, 0, 5), mode="reflect"),
}


@pytest.mark.parametrize("name", IMAGE_OPS)
def test_an_image_op_agrees(name):
    assert_agrees(IMAGE_OPS[name], torch.randn(2, 3, 26, 38))


# PyTorch cannot trace that one's gradient with symbolic sizes, on any device.
@pytest.mark.parametrize("name", [name for name in IMAGE_OPS if name != "bicubic_antialiased"])
def test_an_image_op_compiles_for_changing_sizes(name):
    torch._dynamo.reset()
    f = IMAGE_OPS[name]
    compiled = torch.compile(lambda x: f(x), backend="tensorwire", dynamic=True, fullgraph=True)
    for shape in (2, 3, 26, 38), (4, 3, 21, 30):
        assert_agrees(f, torch.randn(shape), compiled)


@pytest.mark.parametrize("dilation", [1, 2])
def test_a_tie_in_max_pooling_goes_to_the_first(dilation):
    x = torch.randint(2, (2, 3, 9, 9)).float()
    pool = partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1, dilation=dilation)
    assert_agrees(pool, x)
    assert_close(pool(x.to("tw"), return_indices=True)[1].cpu(), pool(x, return_indices=True)[1])


def test_pooling_exports_to_onnx():
    onnxruntime = pytest.importorskip("onnxruntime")
    model = nn.Sequential(
        nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(3, 1, 1), nn.AdaptiveAvgPool2d(4),
        nn.Upsample(scale_factor=2, mode="bilinear"), nn.AdaptiveAvgPool2d(3),
    )  # fmt: skip
    x = torch.randn(2, 3, 16, 16)
    f = tensorwire_torch.convert(model, x)
    engine = onnxruntime.InferenceSession(tw.onnx.export(f))
    (found,) = engine.run(None, dict.fromkeys(f.inputs, x.numpy()))
    assert_close(torch.tensor(found), model(x))


def random_boxes(count):
    corners = torch.rand(count, 2) * 40 - 5
    # A few are inverted, and some leave the image.
    return torch.cat([corners, corners + torch.rand(count, 2) * 25 - 2], 1)


@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("overlap", [0.0, 0.3, 0.7])
def test_nms_keeps_the_same_boxes(count, overlap):
    boxes, scores = random_boxes(count), torch.randn(count).round(decimals=1)
    found = torchvision.ops.nms(boxes.to("tw"), scores.to("tw"), overlap)
    assert_close(found.cpu(), torchvision.ops.nms(boxes, scores, overlap))


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize(("count", "ratio"), [(0, 2), (30, 2), (30, -1)])
def test_roi_align_agrees(count, ratio, aligned, monkeypatch):
    monkeypatch.setattr(tensorwire_torch._table.nn.detection, "_MOST_READ_AT_ONCE", 10_000)
    regions = torch.cat([torch.randint(2, (count, 1)), random_boxes(count)], 1)

    def pool(x):
        return torchvision.ops.roi_align(x, regions.to(x.device), (3, 4), 0.5, ratio, aligned)

    assert_agrees(pool, torch.randn(2, 5, 16, 20))


@pytest.mark.parametrize("rate", [0.01, torch.tensor(0.01)])
@pytest.mark.parametrize(
    "make",
    [
        partial(torch.optim.SGD),
        partial(torch.optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.1),
        partial(torch.optim.SGD, momentum=0.9, dampening=0.5, maximize=True),
        partial(torch.optim.Adam, amsgrad=True, weight_decay=0.1, betas=(0.0, 0.5)),
        partial(torch.optim.AdamW, maximize=True),
    ],
)
def test_a_fused_optimiser_unscales_and_skips_an_overflow(make, rate):
    start, gradients = torch.randn(3, 4), torch.randn(4, 3, 4)

    def trained(device):
        parameter = nn.Parameter(start.to(device, copy=True))
        optimizer = make([parameter], lr=rate, fused=True)
        for step, gradient in enumerate(gradients):
            parameter.grad = (gradient * 8).to(device)
            optimizer.grad_scale = torch.tensor(8.0, device=device)
            optimizer.found_inf = torch.tensor(float(step == 2), device=device)
            optimizer.step()
        return parameter.cpu(), parameter.grad.cpu()

    assert_close(trained("tw"), trained("cpu"))


def both(model):
    return (copy.deepcopy(model).to("tw"), "tw"), (model, "cpu")


@pytest.mark.parametrize("dim", [0, 1])
def test_weight_norm_has_gradients(dim):
    x, gradients = torch.randn(5, 4), []
    for model, device in both(nn.utils.parametrizations.weight_norm(nn.Linear(4, 3), dim=dim)):
        model(x.to(device)).square().sum().backward()
        gradients.append([each.grad.cpu() for each in model.parameters()])
    assert_close(*gradients)


def test_rrelu_has_the_slopes_that_it_drew():
    x = torch.randn(4000, device="tw", requires_grad=True)
    y = functional.rrelu(x, 0.1, 0.3, training=True)
    (slopes,) = torch.autograd.grad(y.sum(), x)
    x, y, slopes = x.cpu(), y.cpu(), slopes.cpu()
    assert_close(y, x * slopes)
    assert (slopes[x > 0] == 1).all()
    quantiles = slopes[x < 0].quantile(torch.linspace(0, 1, 5))
    assert_close(quantiles, torch.linspace(0.1, 0.3, 5), rtol=0, atol=0.01)


PADDING = torch.arange(5) >= torch.tensor([[5], [3]])
CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)
MASKS = [(None, None), (PADDING, None), (None, CAUSAL), (PADDING, CAUSAL)]


def on(device, *tensors):
    return [x if x is None else x.to(device) for x in tensors]


@torch.no_grad()
@pytest.mark.parametrize(("padding", "mask"), MASKS)
@pytest.mark.parametrize(("weights", "averaged"), [(False, True), (True, True), (True, False)])
def test_attention_for_inference(padding, mask, weights, averaged):
    given, results = (torch.randn(2, 5, 8), padding, mask), []
    for model, device in both(nn.MultiheadAttention(8, 2, batch_first=True).eval()):
        x, padding, mask = on(device, *given)
        results.append(on("cpu", *model(x, x, x, padding, weights, mask, averaged)))
    assert_close(*results)


@torch.no_grad()
@pytest.mark.parametrize(("padding", "mask"), MASKS)
@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_an_encoder_for_inference(padding, mask, norm_first, activation):
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, activation, 1e-5, True, norm_first)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=not norm_first).eval()
    x = torch.randn(2, 5, 8)
    found, expected = (
        model(*on(device, x, mask, padding)).cpu() for model, device in both(encoder)
    )
    # What lies under the padding is not defined.
    assert_close(found[~PADDING], expected[~PADDING])
