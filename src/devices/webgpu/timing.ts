/** Runs a plan's kernels so that each can be timed. */

import type { KernelTimer } from "../device.ts";
import { type Connection, usage } from "./connection.ts";

/** A query set holds at most 4,096 timestamps. */
const kernelsAtOnce = 2048;

/** Encodes and submits some kernels. `stamps` says where the pass of each records its times. */
export type Submit = (
  first: number,
  end: number,
  stamps?: (kernel: number) => GPUComputePassTimestampWrites,
) => Promise<void>;

async function byTimestamps(
  connection: Connection,
  first: number,
  end: number,
  submit: Submit,
  timer: KernelTimer,
): Promise<void> {
  const { device } = connection;
  const count = 2 * (end - first);
  const querySet = device.createQuerySet({ type: "timestamp", count });
  const resolved = device.createBuffer({
    size: 8 * count,
    usage: usage.queryResolve | usage.copySource,
  });
  try {
    const startMs = performance.now();
    await submit(first, end, (kernel) => ({
      querySet,
      beginningOfPassWriteIndex: 2 * (kernel - first),
      endOfPassWriteIndex: 2 * (kernel - first) + 1,
    }));
    const commands = device.createCommandEncoder();
    commands.resolveQuerySet(querySet, 0, count, resolved, 0);
    device.queue.submit([commands.finish()]);
    const stamps = new BigInt64Array((await connection.download(resolved, 0, 8 * count)).buffer);
    const between = (from: number, to: number) =>
      Math.max(0, Number(stamps[to] - stamps[from]) / 1e6);
    for (let at = 0; at < count; at += 2)
      timer(first + at / 2, startMs + between(0, at), between(at, at + 1));
  } finally {
    querySet.destroy();
    resolved.destroy();
  }
}

/** Without timestamps, each kernel is submitted alone and timed by the host. */
export async function runTimed(
  connection: Connection,
  kernels: number,
  submit: Submit,
  timer: KernelTimer,
): Promise<void> {
  const { features, queue } = connection.device;
  await queue.onSubmittedWorkDone();
  if (features.has("timestamp-query")) {
    for (let first = 0; first < kernels; first += kernelsAtOnce)
      await byTimestamps(
        connection,
        first,
        Math.min(kernels, first + kernelsAtOnce),
        submit,
        timer,
      );
    return;
  }
  for (let kernel = 0; kernel < kernels; kernel++) {
    const startMs = performance.now();
    await submit(kernel, kernel + 1);
    await queue.onSubmittedWorkDone();
    timer(kernel, startMs, performance.now() - startMs);
  }
}
