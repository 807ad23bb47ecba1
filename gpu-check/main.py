"""Runs the device suite and then the benchmarks on this machine's GPU, within a time limit."""

import argparse
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pack
from host import ROOT, Host
from stages import Runner, Stage
from summary import Summary

OP_TABLE = "clients/python/tests/on_device/check_table.py"

DOCTOR_SECONDS = 60
BENCHMARK_SECONDS = 75
# Of the time that is left after the doctor. The benchmarks get the rest.
SUITE_SHARE = 0.55

# The most telling come first, in case time runs out.
BENCHMARKS = [
    ("programs", "tensorwire-traced"),
    ("programs", "torch-eager"),
    ("programs", "torch-traced"),
    ("programs", "tensorwire-eager"),
    ("operations", "tensorwire-eager"),
    ("operations", "torch-eager"),
    ("decoding", "tensorwire-traced"),
    ("decoding", "torch-eager"),
    ("decoding", "tensorwire-eager"),
]


def device_suite(host: Host, only: str | None) -> list[Stage]:
    kernels = ["node", "--import", "tsx", "--test", "--test-reporter=spec"]
    # Each worker has a server, and so a context on the GPU.
    workers = max(1, min(12, len(os.sched_getaffinity(0)) - 2))
    ops = [sys.executable, "-m", "pytest", "-p", "xdist", "-n", str(workers), "--dist=worksteal"]
    ops += ["-p", "instant_failures", "-vv", "--tb=short", "--no-summary", OP_TABLE]
    if only:
        kernels.append(f"--test-name-pattern={only}")
        ops += ["-k", only]
    kernels += sorted(map(str, ROOT.glob("test/devices/gpu/*.test.ts")))
    return [
        Stage("kernels", kernels, host.environment, "kernels.log"),
        Stage("ops", ops, host.environment, "ops.log"),
    ]


def benchmark(host: Host, suite: str, engine: str) -> Stage:
    is_peer = engine.startswith("torch")
    python = host.peer if is_peer else sys.executable
    environment = host.peer_environment if is_peer else host.environment
    return Stage(
        f"{suite} on {engine}",
        [python, "bench/run.py", "--suite", suite, "--engine", engine],
        {**environment, "TENSORWIRE_DEVICE": host.device},
        "benchmarks.log",
    )


def check(host: Host, options: argparse.Namespace, end: float) -> bool:
    runner, summary = Runner(options.out), Summary(options.out, host.notes)
    if host.lacks_essentials:
        return summary.finish(passed=False)

    def interrupt(number: int, _: object) -> None:
        runner.stop()
        sys.exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)

    def left() -> float:
        return end - time.monotonic()

    command = ["tensorwire", "doctor", "--device", host.device]
    doctor = runner.run(Stage("doctor", command, host.environment, "doctor.log"), DOCTOR_SECONDS)
    summary.add_doctor(doctor)

    seconds = left() * (SUITE_SHARE if options.benchmarks else 1)
    with ThreadPoolExecutor() as pool:
        if host.has_peer and options.benchmarks:
            # Its compiler takes minutes, and then has what the timed run needs in its cache.
            warm_up = benchmark(host, "programs", "torch-traced")
            pool.submit(runner.run, warm_up._replace(log="warm-up.log"), seconds)
        suite = device_suite(host, options.only)
        for result in pool.map(lambda stage: runner.run(stage, seconds), suite):
            summary.add_tests(result)

    for name, engine in BENCHMARKS if options.benchmarks else []:
        if host.has_peer or not engine.startswith("torch"):
            result = runner.run(benchmark(host, name, engine), min(BENCHMARK_SECONDS, left()))
            summary.add_benchmark(name, engine, result)
    return summary.finish()


def main() -> None:
    began = time.monotonic()
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("--device", help="by default CUDA:0 if its driver is there, or else GPU:0")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--seconds", type=float, default=540, help="for everything")
    parser.add_argument("--only", help="a word in the names of the tests to run")
    parser.add_argument("--no-benchmarks", dest="benchmarks", action="store_false")
    parser.add_argument(
        "--out",
        type=Path,
        default=os.environ.get("OUT") or "gpu-check-results",
        help="the folder for the logs and the summary; by default $OUT, if that is set",
    )
    if not pack.IS_UNPACKED:
        parser.add_argument("--pack", type=Path, help="write a bundle for another machine instead")
    options = parser.parse_args()
    if getattr(options, "pack", None):
        return pack.write(options.pack)
    host = Host(options.device, options.peers)
    if not (options.device or pack.IS_UNPACKED or host.has_gpu()):
        print("This machine has no GPU, so the check is packed for one that has.")
        return pack.write(ROOT / "build" / "gpu-check.pyz")
    sys.exit(0 if check(host, options, began + options.seconds) else 1)


if __name__ == "__main__":
    main()
