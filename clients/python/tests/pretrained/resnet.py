"""timm's ResNet-18 (Apache 2.0), which is published as safetensors, as an ONNX model."""

import itertools

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from onnx import TensorProto, helper, numpy_helper


def resnet18():
    weights, nodes = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")), []

    def op(op_type, *inputs, **attributes):
        nodes.append(helper.make_node(op_type, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, name, norm, stride=1):
        pads = [weights[f"{name}.weight"].shape[-1] // 2] * 4
        y = op("Conv", x, f"{name}.weight", pads=pads, strides=[stride] * 2)
        parts = ["weight", "bias", "running_mean", "running_var"]
        return op("BatchNormalization", y, *(f"{norm}.{part}" for part in parts))

    x = op("Relu", conv("pixels", "conv1", "bn1", 2))
    x = op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer, block in itertools.product(range(1, 5), range(2)):
        name, shrinks = f"layer{layer}.{block}", layer > 1 and block == 0
        y = op("Relu", conv(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1))
        skip = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else x
        x = op("Relu", op("Add", conv(y, f"{name}.conv2", f"{name}.bn2"), skip))
    x = op("Gemm", op("Flatten", op("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if array.ndim],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
