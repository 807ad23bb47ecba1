"""Names what is in a photograph, with an ONNX model that was trained on ImageNet.

The model takes [batch, 3, 224, 224] and gives logits, as those of torchvision and timm do.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import tensorwire as tw

SIDE = 224
# Of ImageNet's red, green and blue.
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def pixels_of(path: Path) -> np.ndarray:
    """The middle of the picture, standardised, as a batch of one with its channels first."""
    upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    scaled = (np.asarray(ImageOps.fit(upright, (SIDE, SIDE))) / 255 - MEAN) / DEVIATION
    return np.asarray(scaled.transpose(2, 0, 1)[None], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a local .onnx file, or a URI of the server's storage")
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    labels = json.loads(config.read_text())["id2label"]

    model = tw.onnx.load(arguments.model)
    logits, *_ = model(pixels_of(arguments.image)).values()
    chances, classes = tw.top_k(tw.nn.softmax(logits[0]), 5)
    for chance, number in zip(chances.tolist(), classes.tolist(), strict=True):
        print(f"{chance:.4f}  {labels[str(number)]}")


if __name__ == "__main__":
    main()
