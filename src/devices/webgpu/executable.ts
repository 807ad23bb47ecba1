/** Runs a plan in one submit. Its constants and all its dispatches' arguments are uploaded once. */

import type { Plan } from "../../compiler/plan.ts";
import { writeElement } from "../../core/host-tensor.ts";
import { isScalar } from "../../core/scalar.ts";
import type { CheckFailure, Executable, Launch } from "../device.ts";
import { checkRecordBytes } from "../gpu/dispatch.ts";
import { partway } from "../gpu/partway.ts";
import type { BufferPool, WebGpuBuffer } from "./buffers.ts";
import { type Connection, roundedUp, usage } from "./connection.ts";
import { type BoundDispatch, type Memory, type PlanLayout, smallBytes } from "./layout.ts";
import type { Pipeline } from "./pipelines.ts";
import { runTimed, type Submit } from "./timing.ts";

interface Step extends BoundDispatch, Pipeline {
  /** Its part of the buffer of arguments. */
  readonly range: { readonly offset: number; readonly size: number };
}

/** What lasts as long as the plan is cached. The garbage collector frees these. */
interface Fixed {
  readonly uniforms: GPUBuffer;
  readonly constants: GPUBuffer;
}

/** Commands in order. Copies cannot be inside a pass, so passes open and end as needed. */
class Recording {
  private readonly commands: GPUCommandEncoder;
  private open: GPUComputePassEncoder | undefined;

  constructor(private readonly device: GPUDevice) {
    this.commands = device.createCommandEncoder();
  }

  get pass(): GPUComputePassEncoder {
    this.open ??= this.commands.beginComputePass();
    return this.open;
  }

  /** A pass of no work, for its timestamp. */
  stamp(timestampWrites: GPUComputePassTimestampWrites): void {
    this.endPass();
    this.commands.beginComputePass({ timestampWrites }).end();
  }

  copy(from: GPUBuffer, fromOffset: number, to: GPUBuffer, toOffset: number, bytes: number): void {
    this.endPass();
    this.commands.copyBufferToBuffer(from, fromOffset, to, toOffset, roundedUp(bytes, 4));
  }

  submit(): void {
    this.endPass();
    this.device.queue.submit([this.commands.finish()]);
  }

  private endPass(): void {
    this.open?.end();
    this.open = undefined;
  }
}

export class WebGpuExecutable implements Executable {
  readonly plan: Plan;
  private readonly steps: readonly (readonly Step[])[];
  private readonly uniformBytes: number;
  private fixed: Fixed | undefined;

  /** `pipelines` has one for each dispatch, in order. */
  constructor(
    private readonly layout: PlanLayout,
    pipelines: readonly Pipeline[],
    private readonly connection: Connection,
    private readonly pool: BufferPool,
  ) {
    const alignment = connection.device.limits.minUniformBufferOffsetAlignment;
    let [count, end] = [0, 0];
    this.plan = layout.plan;
    this.steps = layout.dispatches.map((own) =>
      own.map((bound) => {
        const range = { offset: end, size: roundedUp(4 * bound.uniforms.length, 16) };
        end += roundedUp(range.size, alignment);
        return { ...bound, ...pipelines[count++], range };
      }),
    );
    this.uniformBytes = end;
  }

  async run(launch: Launch): Promise<CheckFailure[]> {
    const { connection, plan, pool, steps } = this;
    const checkBytes = plan.checks.length * checkRecordBytes;
    const own: WebGpuBuffer[] = [];
    let begun = false;
    try {
      for (const bytes of [this.layout.small.length * smallBytes, checkBytes])
        own.push(pool.allocate(bytes));
      const [small, checks] = own;
      const given = [...launch.parameters, ...launch.results, launch.arena];
      // Nothing may run unless all of it can, since a plan may write its parameters.
      await Promise.all(
        [...own, ...(given.filter((x) => !isScalar(x)) as WebGpuBuffer[])].map((x) =>
          x.whenGranted(),
        ),
      );
      this.fixed ??= await connection.checked(() => this.upload());
      launch.signal.throwIfAborted();
      small.write(0, this.scalarsOf(launch));
      checks.write(0, new Uint8Array(checkBytes));

      const submit = this.submitter(launch, this.fixed, small, checks);
      begun = true;
      if (launch.timer) await runTimed(connection, steps.length, submit, launch.timer);
      else await submit(0, steps.length);
      if (checkBytes > 0) return failuresIn(await checks.read(0, checkBytes));
      await connection.keepPace();
      return [];
    } catch (error) {
      throw begun ? partway(error) : error;
    } finally {
      for (const buffer of own) buffer.free();
    }
  }

  private upload(): Fixed {
    const { device } = this.connection;
    const filled = (bytes: Uint8Array | Int32Array, kind: number) => {
      const size = Math.max(4, bytes.byteLength);
      const buffer = device.createBuffer({
        size,
        usage: kind | usage.copySource | usage.copyTarget,
      });
      if (bytes.length > 0) device.queue.writeBuffer(buffer, 0, bytes);
      return buffer;
    };
    const words = new Int32Array(this.uniformBytes / 4);
    for (const { uniforms, range } of this.steps.flat()) words.set(uniforms, range.offset / 4);
    return {
      uniforms: filled(words, usage.uniform),
      constants: filled(this.plan.constants, usage.storage),
    };
  }

  private scalarsOf({ parameters }: Launch): Uint8Array {
    const view = new DataView(new ArrayBuffer(this.layout.small.length * smallBytes));
    for (const [at, index] of this.layout.small.entries()) {
      const given = parameters[index];
      if (isScalar(given))
        writeElement(view, at * smallBytes, this.plan.parameterDTypes[index], given);
    }
    return new Uint8Array(view.buffer);
  }

  private submitter(
    launch: Launch,
    fixed: Fixed,
    small: WebGpuBuffer,
    checks: WebGpuBuffer,
  ): Submit {
    const { connection } = this;
    const spaces = {
      parameter: launch.parameters,
      result: launch.results,
      arena: [launch.arena],
      small: [small],
      checks: [checks],
    };
    const bufferOf = ({ space, index }: Memory): GPUBuffer =>
      space === "constants" ? fixed.constants : (spaces[space][index] as WebGpuBuffer).raw;
    const gatherSmall = (recording: Recording) => {
      for (const [at, index] of this.layout.small.entries()) {
        const given = launch.parameters[index];
        if (!isScalar(given))
          recording.copy((given as WebGpuBuffer).raw, 0, small.raw, at * smallBytes, smallBytes);
      }
    };
    return (first, end, stamps) =>
      connection.checked(() => {
        const recording = new Recording(connection.device);
        if (first === 0) gatherSmall(recording);
        for (let kernel = first; kernel < end; kernel++) {
          const writes = stamps?.(kernel);
          if (writes) recording.stamp({ ...writes, endOfPassWriteIndex: undefined });
          for (const step of this.steps[kernel]) this.record(recording, step, fixed, bufferOf);
          if (writes) recording.stamp({ ...writes, beginningOfPassWriteIndex: undefined });
        }
        recording.submit();
      });
  }

  private record(
    recording: Recording,
    step: Step,
    fixed: Fixed,
    bufferOf: (memory: Memory) => GPUBuffer,
  ): void {
    const buffers = step.memories.map(bufferOf);
    const overflow = buffers[buffers.length - 1];
    for (const { memory, offset } of step.staged)
      recording.copy(bufferOf(memory), 0, overflow, offset, memory.bytes);
    const resources = [
      { buffer: fixed.uniforms, ...step.range },
      ...buffers.map((buffer) => ({ buffer })),
    ];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const { pass } = recording;
    pass.setPipeline(step.pipeline);
    pass.setBindGroup(0, this.connection.device.createBindGroup({ layout: step.layout, entries }));
    pass.dispatchWorkgroups(step.workgroups);
    for (const { memory, offset, written } of step.staged) {
      if (written) recording.copy(overflow, offset, bufferOf(memory), 0, memory.bytes);
    }
  }
}

function failuresIn(records: Uint8Array): CheckFailure[] {
  const view = new DataView(records.buffer, records.byteOffset, records.length);
  return Array.from({ length: records.length / checkRecordBytes }, (_, check) => check)
    .filter((check) => view.getUint8(check * checkRecordBytes) !== 0)
    .map((check) => ({ check, index: view.getBigInt64(check * checkRecordBytes + 8, true) }));
}
