/** A plan on a GPU. Its launches are built once; only its frame changes from run to run. */

import koffi from "koffi";
import type { Plan } from "../../compiler/plan.ts";
import type { CheckFailure, Executable, Launch } from "../device.ts";
import { partway } from "../gpu/partway.ts";
import type { Blas } from "./blas.ts";
import { threadsPerBlock } from "./cuda-c.ts";
import { Frame } from "./frame.ts";
import { Graphs } from "./graphs.ts";
import type { CudaBuffer, Memory } from "./memory.ts";
import type { Modules } from "./modules.ts";
import { isLaunch, type KernelLaunch, type Step, type Steps } from "./steps.ts";
import type { Stream } from "./stream.ts";
import { Stopwatch } from "./timing.ts";

export interface Gpu {
  readonly stream: Stream;
  readonly memory: Memory;
  readonly modules: Modules;
  readonly blas: Blas;
}

/** Puts one step on the stream, given the address in each slot. */
type Enqueue = (table: readonly bigint[]) => void;

/** Each block then takes several tiles. */
const mostBlocks = 1 << 20;
/** A launch blocks when the driver's queue is full, which takes about a thousand. */
const mostInFlight = 256;
const leastForGraph = 3;

/** Nobody says when a plan leaves the cache. */
const whenCollected = new FinalizationRegistry((free: () => void) => free());

function freeing(buffers: readonly CudaBuffer[], graphs: Graphs): () => void {
  return () => {
    graphs.clear();
    for (const buffer of buffers) buffer.free();
  };
}

export class CudaExecutable implements Executable {
  private readonly frame: Frame;
  private readonly own: CudaBuffer;
  private readonly constants: CudaBuffer;
  private readonly graphs: Graphs;
  private readonly kernels: readonly (readonly Enqueue[])[];
  private readonly scratchBytes: number;
  /** cuBLAS is given addresses, so a graph is good only while these slots hold the same ones. */
  private readonly pinnedSlots: readonly number[];

  constructor(
    readonly plan: Plan,
    { byKernel, scratchBytes }: Steps,
    private readonly gpu: Gpu,
  ) {
    const held: CudaBuffer[] = [];
    this.graphs = new Graphs(gpu.stream);
    whenCollected.register(this, freeing(held, this.graphs));
    this.frame = new Frame(plan);
    for (const bytes of [this.frame.bytes, plan.constants.length])
      held.push(gpu.memory.allocate(bytes));
    [this.own, this.constants] = held;
    this.constants.write(0, plan.constants);
    this.scratchBytes = scratchBytes;
    this.kernels = byKernel.map((steps) => steps.map((step) => this.prepare(step)));
    const matrices = byKernel.flat().flatMap((step) => (isLaunch(step) ? [] : step.matrices));
    this.pinnedSlots = [...new Set(matrices.map(({ place }) => this.frame.slotOf(place)))];
  }

  run(launch: Launch): Promise<CheckFailure[]> {
    const { frame, own, constants } = this;
    const { stream, memory } = this.gpu;
    return stream.inTurn(async () => {
      launch.signal.throwIfAborted();
      const scratch = memory.allocate(this.scratchBytes);
      const stopwatch = launch.timer && new Stopwatch(stream);
      let begun = false;
      try {
        const [bytes, table] = frame.fill(launch, own.address, constants.address, scratch.address);
        await memory.upload(own.address, bytes);
        const replayed = !stopwatch && this.replay(table);
        begun = true;
        if (!replayed) await this.oneByOne(table, launch.signal, stopwatch);
        const records = await memory.download(
          own.address + BigInt(frame.checksAt),
          frame.bytes - frame.checksAt,
        );
        await memory.drain();
        if (launch.timer) stopwatch?.report(launch.timer);
        return frame.failuresIn(records);
      } catch (error) {
        // This tells a lost GPU from a call that merely failed.
        await memory.drain();
        throw begun ? partway(error) : error;
      } finally {
        stopwatch?.free();
        scratch.free();
      }
    });
  }

  private replay(table: readonly bigint[]): boolean {
    if (this.kernels.length < leastForGraph) return false;
    return this.graphs.replay(this.pinnedSlots.map((slot) => table[slot]).join(), () => {
      for (const enqueue of this.kernels.flat()) enqueue(table);
    });
  }

  private async oneByOne(
    table: readonly bigint[],
    signal: AbortSignal,
    stopwatch?: Stopwatch,
  ): Promise<void> {
    let queued = 0;
    for (const steps of this.kernels) {
      stopwatch?.mark();
      for (const enqueue of steps) {
        enqueue(table);
        if (++queued % mostInFlight > 0) continue;
        await this.gpu.memory.drain();
        signal.throwIfAborted();
      }
    }
    stopwatch?.mark();
  }

  private prepare(step: Step): Enqueue {
    const { frame } = this;
    const { stream, modules, blas } = this.gpu;
    if (!isLaunch(step))
      return (table) =>
        blas.multiply(step, (place) => table[frame.slotOf(place)] + BigInt(place.offset));
    const [fn, parameters] = [modules.functionOf(step), this.parametersOf(step)];
    const blocks = Math.min(step.workgroups, mostBlocks);
    return () =>
      stream.driver.cuLaunchKernel(
        fn,
        blocks,
        1,
        1,
        threadsPerBlock,
        1,
        1,
        0,
        stream.handle,
        parameters,
        null,
      );
  }

  /** A list of one pointer, to the `Launch` struct that follows it. */
  private parametersOf({ places, args }: KernelLaunch): BigInt64Array {
    const slots = places.map((place) => this.frame.slotOf(place));
    const fields = [this.own.address, ...slots, ...places.map(({ offset }) => offset), ...args];
    // An ArrayBuffer's memory never moves, where a small typed array's own may.
    const words = new BigInt64Array(new ArrayBuffer(8 * (1 + fields.length)));
    words.set([koffi.address(words) + 8n, ...fields.map(BigInt)]);
    return words;
  }
}
