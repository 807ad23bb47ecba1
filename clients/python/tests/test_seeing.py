"""The profile, and a function's picture and source."""

import json
import platform
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import tensorwire as tw


@tw.function
def layer(x, weights, scale):
    return tw.nn.relu(x @ weights) * scale + 0.25


def operands():
    return tw.asarray(np.ones((256, 64), "float32")), tw.asarray(np.ones((64, 128), "float32"))


def test_a_profile_counts_each_kernels_calls_work_and_ops(tmp_path):
    x, weights = operands()
    with tw.profile() as p:
        for _ in range(3):
            np.asarray(layer(x, weights, 2.0))
    [kernel] = [k for k in p.kernels if k.name == "matmul 256x128x64"]
    assert (kernel.calls, kernel.ops) == (3, ("matmul", "relu", "multiply", "add"))
    assert kernel.operations == 256 * 128 * (2 * 64 + 3)
    assert kernel.bytes == 4 * (256 * 64 + 64 * 128 + 256 * 128 + 3)
    assert 0 < kernel.seconds < p.seconds
    assert kernel.gflops == pytest.approx(3 * kernel.operations / kernel.seconds / 1e9)
    assert "GFLOPS" in str(p) and "matmul 256x128x64" in str(p)
    assert len(ElementTree.fromstring(p._repr_html_()).findall("tr")) == 1 + len(p.kernels)

    p.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["name"] == kernel.name]
    assert sum(span["dur"] for span in spans) == pytest.approx(kernel.seconds * 1e6)
    assert spans[0]["ts"] + spans[0]["dur"] < spans[1]["ts"] < spans[2]["ts"]


def test_a_profile_sees_into_loops_and_leaves_out_earlier_work():
    earlier = tw.sin(tw.ones(5))
    with tw.profile() as p:
        _, x = tw.while_loop(lambda i, x: i < 4, lambda i, x: (i + 1, tw.tanh(x)), (0, earlier))
        np.asarray(x)
    assert sum(k.calls for k in p.kernels if "tanh" in k.ops) == 4
    assert not any("sin" in k.ops for k in p.kernels)


def test_a_profile_that_fails_or_nests_leaves_the_session_usable():
    with pytest.raises(tw.Error, match="already being profiled"), tw.profile() as p, tw.profile():
        pass
    with pytest.raises(tw.Error, match="only after"):
        _ = p.kernels
    with tw.profile() as p:
        pass
    assert p.kernels == []


def test_a_function_draws_its_graph(tmp_path):
    picture = layer.graph(*operands(), 2.0)
    texts = {node.text for node in ElementTree.fromstring(picture.svg).iterfind(".//{*}text")}
    assert {"x", "weights", "scale", "matmul", "add(·, 0.25)", "float32[256, 128]"} <= texts
    assert layer._repr_svg_() == picture._repr_svg_()
    picture.save(tmp_path / "layer.dot")
    assert (tmp_path / "layer.dot").read_text(encoding="utf-8").startswith("digraph")
    with pytest.raises(tw.Error, match=r"\.svg or \.dot"):
        picture.save(tmp_path / "layer.png")


def test_names_stay_text_in_a_picture():
    name = '"]; <script>\\N&'
    svg = tw.function(lambda **named: named[name] + 1).graph(**{name: tw.ones(1)}).svg
    assert name in {node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")}


def test_a_functions_source_compiles():
    class Model:
        @tw.function
        def step(self, x):
            return tw.tanh(x)

    source = layer.source(*operands(), 2.0)
    assert "// matmul 256x128x64: matmul relu multiply add" in source
    assert ": tanh" in Model().step.source(tw.ones(3))
    native = ["-march=native"] if platform.machine() == "x86_64" else []
    subprocess.run(
        ["cc", *native, "-fsyntax-only", "-w", "-xc", "-"], input=source.encode(), check=True
    )
    with pytest.raises(tw.Error, match="compiled in parts"):
        tw.function(lambda x: tw.cond(x > 0, lambda: x, lambda: -x)).source(tw.ones(()))
