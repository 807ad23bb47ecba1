import subprocess
from pathlib import Path

import pytest
from clusters import require_no_tensors
from conftest import ROOT, SERVER, running_server
from probes import eventually

import tensorwire as tw

pytestmark = pytest.mark.slow

CPU, SPY, PICKY = (f"/task:0/device:{name}" for name in ("CPU:0", "SPY:0", "SPY:1"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("spy") / "log"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPY_LOG", str(log))
        with running_server("--plugin", Path(__file__).with_name("spy-devices.mjs")) as process:
            process.log = log
            yield process


@pytest.fixture
def calls(server):
    server.log.write_text("")
    return lambda: server.log.read_text().split()


def test_the_logging_example(start_server, capfd):
    server = start_server("--plugin", ROOT / "examples" / "plugins" / "logging-device.mjs")
    with tw.connect(server.url):
        assert "/task:0/device:LOGGING:0" in tw.devices()
        m = tw.asarray([[1.0, 2.0], [3.0, 4.0]]).to_device("logging:0")
        assert (m @ m).tolist() == [[7, 10], [15, 22]]
        with tw.device("LOGGING:0"):
            variable = tw.Variable(0.0)
        assert float(variable.assign(111.0)) == 111
        assert "<logged float32[]>" in repr(variable)
    logged = capfd.readouterr().err.splitlines()
    for line in "copies in float32[2,2]", "runs matmul(float32[2,2], float32[2,2])":
        assert f"LOGGING:0 {line}" in logged


def test_functions_branches_and_tapes_work():
    def f(x):
        return tw.sum(tw.cond(x[0] > 0, lambda: x * x, lambda: x))

    x = tw.asarray([1.0, 2.0], device=SPY)
    for run in tw.value_and_grad(f), tw.function(tw.value_and_grad(f)):
        value, gradient = run(x)
        assert (float(value), gradient.tolist(), gradient.device) == (5, [2, 4], SPY)
    assert tw.nonzero(x - 1)[0].tolist() == [1]


def test_a_handle_is_asked_only_when_needed_and_released_once(session, calls):
    x = tw.ones((2, 3), device=SPY) * 2 + 1
    assert (x.shape, float(tw.sum(x))) == ((2, 3), 18)
    assert set(calls()) == {"made", "release"}
    assert session.channel.ask("describe", x._id)["layout"] == [42, 42]
    assert repr(x) == "Tensor(<spied>, shape=(2, 3), dtype=float32)"
    assert [x for x in calls() if x not in ("made", "release")] == [
        "rank",
        "size",
        "size",
        "summary",
    ]
    assert session.stats().bytes_in_use == 24
    del x
    assert session.stats().bytes_in_use == 0
    eventually(lambda: calls().count("made") == calls().count("release"))


def test_placement_rules():
    plain, spied, picky = (tw.asarray([1.0], device=name) for name in (CPU, SPY, PICKY))
    variable = tw.Variable(spied)
    with pytest.raises(tw.InvalidArgumentError, match="two custom devices, SPY:0 and SPY:1"):
        spied + picky
    assert (plain + spied).device == SPY
    assert (-picky).device == CPU
    with tw.device(CPU):
        assert tw.exp(picky).device == PICKY
        assert [(x + 1).device for x in (spied, variable) * 2] == [CPU, SPY] * 2
    assert variable.to_device(CPU).device == CPU
    assert spied.to_device(PICKY).tolist() == [1]
    with pytest.raises(tw.FailedPreconditionError, match="pins must give true, false or nothing"):
        (-plain.to_device("SPY:2")).numpy()


def test_a_devices_faults_spoil_only_what_depends_on_them():
    x = tw.ones(2, device=SPY)
    unknown, wrong, fine = tw.sin(x) + 1, tw.cos(x), x + 1
    assert fine.tolist() == [2, 2]
    with pytest.raises(tw.UnimplementedError, match="sin: SPY:0: it has no sine"):
        unknown.numpy()
    with pytest.raises(tw.FailedPreconditionError, match="must give 1 handles"):
        wrong.numpy()
    with pytest.raises(tw.PermissionDeniedError, match="SEALED:0: nothing leaves"):
        tw.ones(2, device="SEALED:0").to_device(CPU).numpy()
    with pytest.raises(tw.FailedPreconditionError, match=r"must give the 8 bytes of float32\[2\]"):
        tw.ones(2, device="SHORT:0").numpy()


@pytest.mark.parametrize("hook", range(3), ids=["copyIn", "execute", "copyOut"])
def test_a_cancel_does_not_wait_for_a_hook_whose_handles_outlast_it(server, calls, hook):
    with tw.connect(server.url, timeout=1):
        with pytest.raises(tw.DeadlineExceededError):
            tw.asarray([1.0], device=f"STUCK:{hook}").numpy()
        assert float(tw.asarray(2.0)) == 2
    assert calls().count("made") - calls().count("release") == min(hook, 1)
    with server.log.open("a") as log:
        log.write("go\n")
    eventually(lambda: calls().count("made") == calls().count("release") > 0)
    require_no_tensors([server.url])


def test_a_custom_device_can_be_a_component():
    pair = tw.distribute.ParallelDevice([SPY, CPU])
    assert float(pair.all_reduce(pair.pack([1.0, 2.0]) * 2) + 1) == 7


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["CUSTOM:0"], 'needs a full name such as "/task:0/device:CUSTOM:0"'),
        ([SPY, SPY], "belongs to another device"),
        ([CPU], "belongs to another device"),
    ],
)
def test_names_must_be_whole_and_new(tmp_path, names, message):
    plugin = tmp_path / "plugin.mjs"
    device = "{ name, copyIn() {}, copyOut() {}, execute() {} }"
    plugin.write_text(
        f"export default (host) => {names}.forEach((name) => host.registerDevice({device}));"
    )
    command = [SERVER, "serve", "--port", "0", "--plugin", plugin]
    failed = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (failed.returncode, message in failed.stderr) == (1, True)
