"""Architectures from `transformers` and `torchvision`, small and with random weights."""

import copy

import pytest
import torch
import torchvision
import transformers as hf
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

TEXT = {
    "vocab_size": 99,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}


def text(labels=True):
    ids = torch.randint(3, 99, (3, 11))
    mask = (torch.arange(11) < torch.tensor([[11], [7], [9]])).long()
    return {"input_ids": ids, "attention_mask": mask} | ({"labels": ids} if labels else {})


def images(size=64, name="x"):
    return {name: torch.rand(2, 3, size, size)}


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(99, 12, padding_idx=0)
        self.lstm = nn.LSTM(12, 10, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(20, 6, batch_first=True)

    def forward(self, input_ids, attention_mask):
        lengths = attention_mask.sum(1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(self.table(input_ids), lengths, True, False)
        return self.gru(nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(a, b):
            return nn.Sequential(
                nn.Conv2d(a, b, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, b), nn.SiLU()
            )

        self.down = nn.ModuleList([block(3, 8), block(8, 16), block(16, 16)])
        self.grow, self.up = (
            nn.ConvTranspose2d(16, 8, 2, 2),
            nn.ModuleList([block(32, 16), block(16, 4)]),
        )

    def forward(self, x):
        a = self.down[0](x)
        b = self.down[1](nn.functional.max_pool2d(a, 2))
        c = self.down[2](nn.functional.avg_pool2d(b, 2))
        y = self.up[0](
            torch.cat([b, nn.functional.interpolate(c, scale_factor=2, mode="bilinear")], 1)
        )
        return self.up[1](torch.cat([a, self.grow(y)], 1))


def faster_rcnn():
    backbone = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Tanh(), nn.Conv2d(8, 16, 2, 2))
    backbone.out_channels = 16
    anchors = torchvision.models.detection.anchor_utils.AnchorGenerator(((16, 32),), ((0.5, 1.0),))
    pool = torchvision.ops.MultiScaleRoIAlign(["0"], 3, 2)
    return torchvision.models.detection.FasterRCNN(
        backbone, 3, 64, 64, rpn_anchor_generator=anchors, box_roi_pool=pool,
        rpn_post_nms_top_n_test=12, box_detections_per_img=5,
    )  # fmt: skip


def detr():
    backbone = hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    layers = {
        f"{side}_{name}": n
        for side in ("encoder", "decoder")
        for name, n in [("layers", 1), ("attention_heads", 2), ("ffn_dim", 32)]
    }
    return hf.DetrForObjectDetection(
        hf.DetrConfig(backbone_config=backbone, d_model=32, num_queries=5, **layers)
    )


def whisper():
    layers = {
        f"{side}_{name}": n
        for side in ("encoder", "decoder")
        for name, n in [("layers", 1), ("attention_heads", 2), ("ffn_dim", 32)]
    }
    tokens = dict.fromkeys(
        ["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1
    )
    config = hf.WhisperConfig(
        vocab_size=99, num_mel_bins=8, d_model=16, max_source_positions=10, **layers, **tokens
    )
    return hf.WhisperForConditionalGeneration(config)


models = torchvision.models
MODELS = {
    "bert": (lambda: hf.BertForMaskedLM(hf.BertConfig(**TEXT)), text),
    "gpt2": (
        lambda: hf.GPT2LMHeadModel(
            hf.GPT2Config(
                vocab_size=99, n_embd=32, n_layer=2, n_head=4, bos_token_id=1, eos_token_id=1
            )
        ),
        text,
    ),
    "llama": (lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT, num_key_value_heads=2)), text),
    "mixtral": (
        lambda: hf.MixtralForCausalLM(
            hf.MixtralConfig(**TEXT, num_key_value_heads=2, num_local_experts=4)
        ),
        text,
    ),
    "t5": (
        lambda: hf.T5ForConditionalGeneration(
            hf.T5Config(
                vocab_size=99,
                d_model=32,
                d_kv=8,
                d_ff=48,
                num_layers=2,
                num_heads=4,
                decoder_start_token_id=0,
            )
        ),
        text,
    ),
    "whisper": (
        whisper,
        lambda: {"input_features": torch.randn(2, 8, 20), "labels": torch.randint(99, (2, 5))},
    ),
    "vit": (
        lambda: hf.ViTForImageClassification(hf.ViTConfig(**TEXT, image_size=32, patch_size=8)),
        lambda: images(32, "pixel_values"),
    ),
    "swin": (
        lambda: models.SwinTransformer([4, 4], 8, [2, 2], [2, 2], [4, 4], num_classes=5),
        images,
    ),
    "resnet": (lambda: models.resnet18(num_classes=5), images),
    "mobilenet": (lambda: models.mobilenet_v3_small(num_classes=5), images),
    "convnext": (
        lambda: hf.ConvNextModel(
            hf.ConvNextConfig(hidden_sizes=[8, 16], depths=[1, 1], num_stages=2)
        ),
        lambda: images(32, "pixel_values"),
    ),
    "lstm": (Tagger, lambda: text(labels=False)),
    "unet": (UNet, lambda: images(16)),
    "detr": (detr, lambda: images(32, "pixel_values")),
    "faster_rcnn": (faster_rcnn, lambda: {"images": list(torch.rand(2, 3, 64, 64))}),
}


def outputs_and_gradients(model, forward, inputs, device):
    results = forward(**tree_map_only(torch.Tensor, lambda x: x.to(device), inputs))
    outputs = [x for x in tree_leaves(results) if isinstance(x, torch.Tensor)]
    generator = torch.Generator().manual_seed(0)
    weighted = [
        x * torch.randn(x.shape, generator=generator).to(device) for x in outputs if x.requires_grad
    ]
    sum(x.sum() for x in weighted).backward()
    gradients = {name: x.grad.cpu() for name, x in model.named_parameters() if x.grad is not None}
    return [x.detach().cpu() for x in outputs], gradients


def check(name, wrap):
    make, make_inputs = MODELS[name]
    model, inputs = make().eval(), make_inputs()
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.train()
    remote = copy.deepcopy(model).to("tw")
    expected = outputs_and_gradients(model, model, inputs, "cpu")
    found = outputs_and_gradients(remote, wrap(remote), inputs, "tw")
    torch.testing.assert_close(found[0], expected[0], rtol=1e-3, atol=1e-4)
    assert found[1].keys() == expected[1].keys() != set()
    # Some gradients are zero but for rounding, as that of a bias before a norm is.
    floor = 1e-5 * max(x.abs().max() for x in expected[1].values())
    for key, gradient in expected[1].items():
        assert (found[1][key] - gradient).abs().max() <= 1e-3 * gradient.abs().max() + floor, key


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients_are_the_cpus(name):
    check(name, lambda model: model)


@pytest.mark.parametrize("name", ["llama", "t5", "unet"])
def test_they_are_when_compiled_too(name):
    check(name, lambda model: torch.compile(model, backend="tensorwire"))


@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 2}, {"cache_implementation": "static", "disable_compile": True}]
)
def test_generation_gives_the_cpus_tokens(options):
    model, inputs = MODELS["llama"][0]().eval(), {"input_ids": torch.randint(3, 99, (2, 5))}
    options = options | {"max_new_tokens": 6, "pad_token_id": 0}
    expected = model.generate(**inputs, **options)
    found = copy.deepcopy(model).to("tw").generate(inputs["input_ids"].to("tw"), **options)
    assert found.tolist() == expected.tolist()
