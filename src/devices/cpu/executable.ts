/** A plan as the tables that `pool.c` walks: built once, then given fresh pointers for each run. */

import { isUpdate } from "../../compiler/commit.ts";
import type { Plan } from "../../compiler/plan.ts";
import { writeElement } from "../../core/host-tensor.ts";
import { isScalar } from "../../core/scalar.ts";
import { sharedAborter } from "../../core/waiting.ts";
import type { CheckFailure, Executable, KernelTimer, Launch } from "../device.ts";
import { addressOf, type CpuBuffer } from "./allocator.ts";
import type { KernelLibrary } from "./kernel-library.ts";
import { checkRecordWords, fixedSlots, type Step } from "./kernels/step.ts";
import type { NativePool } from "./native/pool.ts";

/** Drawing a ticket costs far less than this much work. */
const ticketNs = 5000;

/** A commit runs through a cancel, unless it is followed by this much arithmetic. */
const longestUnstoppableNs = 50e6;
const unstoppable = sharedAborter().signal;

const word = 8;
/** Room for a complex128. */
const scalarWords = 2;
const stepWords = 4;
const runHeaderWords = 5;
/** When a step began, and how long it ran. */
const timingWords = 2;

/** Faster than going through a bigint, and exact for the safe integers that these are. */
function setWord(view: DataView, index: number, value: number): void {
  view.setUint32(index * word, value >>> 0, true);
  view.setInt32(index * word + 4, Math.floor(value / 2 ** 32), true);
}

/** An ArrayBuffer's memory never moves, so native code can hold its address. */
function nativeWords(count: number): [view: DataView, address: number] {
  const buffer = new ArrayBuffer((count + 1) * word);
  return [new DataView(buffer), addressOf(new Uint8Array(buffer))];
}

const timeOf = (steps: readonly Step[]): number =>
  steps.reduce((sum, step) => sum + step.nanoseconds, 0);

/** `flat` is several times slower, and this runs for every new size. */
export const joined = (steps: readonly (readonly Step[])[]): Step[] => {
  const all: Step[] = [];
  for (const own of steps) for (const step of own) all.push(step);
  return all;
};

export class CpuExecutable implements Executable {
  readonly plan: Plan;
  private readonly program: DataView;
  private readonly firstStep: number;
  private readonly endStep: number;
  private readonly constants: number;
  private readonly commitStep: number;
  /** Before the commit, and from it on. */
  private readonly nanoseconds: readonly [number, number];
  private readonly isCommitLong: boolean;

  constructor(
    plan: Plan,
    private readonly stepsByKernel: readonly (readonly Step[])[],
    library: KernelLibrary,
    private readonly pool: NativePool,
  ) {
    const steps = joined(stepsByKernel);
    const workspace = steps.reduce((most, step) => Math.max(most, step.workspaceBytes ?? 0), 0);
    this.plan = { ...plan, arenaBytes: plan.arenaBytes + workspace };
    let cursor = steps.length * stepWords;
    [this.program, this.firstStep] = nativeWords(
      steps.reduce((sum, step) => sum + step.args.length, cursor),
    );
    this.endStep = this.firstStep + cursor * word;
    this.constants = plan.constants.length > 0 ? addressOf(plan.constants) : 0;
    const commitAt = plan.overwritten.length > 0 ? plan.commitAt : plan.kernels.length;
    const late = stepsByKernel.slice(commitAt);
    const heavy = late.filter((_, at) => !isUpdate(plan.kernels[commitAt + at]));
    const early = steps.slice(0, steps.length - late.flat().length);
    this.commitStep = this.firstStep + early.length * stepWords * word;
    this.nanoseconds = [timeOf(early), timeOf(late.flat())];
    this.isCommitLong = timeOf(heavy.flat()) > longestUnstoppableNs;
    steps.forEach(({ source, args, tiles, nanoseconds }, index) => {
      const tilesPerTicket = Math.min(tiles, Math.ceil((ticketNs * tiles) / nanoseconds));
      this.program.setBigUint64(index * stepWords * word, library.addressOf(source), true);
      setWord(this.program, index * stepWords + 1, this.firstStep + cursor * word);
      setWord(this.program, index * stepWords + 2, tiles);
      setWord(this.program, index * stepWords + 3, tilesPerTicket);
      for (const argument of args) setWord(this.program, cursor++, argument);
    });
  }

  async run(launch: Launch): Promise<CheckFailure[]> {
    const { parameters, results, arena, signal, timer } = launch;
    const { checks, parameterDTypes } = this.plan;
    const scalarsAt = runHeaderWords + fixedSlots.count + parameters.length + results.length;
    const checksAt = scalarsAt + parameters.length * scalarWords;
    const timingsAt = checksAt + checks.length * checkRecordWords;
    const timed = timer ? joined(this.stepsByKernel).length : 0;
    const [view, address] = nativeWords(timingsAt + timed * timingWords);
    const setSlot = (slot: number, value: number) => setWord(view, runHeaderWords + slot, value);

    setWord(view, 1, this.firstStep);
    setWord(view, 2, this.commitStep);
    if (timer) setWord(view, 4, address + timingsAt * word);
    setSlot(fixedSlots.arena, (arena as CpuBuffer).address);
    setSlot(fixedSlots.constants, this.constants);
    setSlot(fixedSlots.checks, address + checksAt * word);
    [...parameters, ...results].forEach((given, index) => {
      const inBlock = (scalarsAt + index * scalarWords) * word;
      if (isScalar(given)) writeElement(view, inBlock, parameterDTypes[index], given);
      setSlot(
        fixedSlots.count + index,
        isScalar(given) ? address + inBlock : (given as CpuBuffer).address,
      );
    });

    const askToYield = (asked: boolean) => setWord(view, 0, Number(asked));
    const startMs = timer ? performance.now() : 0;
    const [run, [early, late]] = [{ address, askToYield }, this.nanoseconds];
    await this.pool.run(run, early, signal);
    const failures = checks.flatMap((_, check) => {
      const at = (checksAt + check * checkRecordWords) * word;
      return view.getUint8(at) ? [{ check, index: view.getBigInt64(at + word, true) }] : [];
    });
    if (this.commitStep < this.endStep) {
      const areKept =
        (failures.length > 0 || this.isCommitLong) && (await launch.keepVariables?.());
      if (failures.length > 0 && !areKept) return failures;
      signal.throwIfAborted();
      setWord(view, 2, this.endStep);
      await this.pool.run(run, late, areKept ? signal : unstoppable, signal);
    }
    if (timer) this.report(new BigInt64Array(view.buffer, timingsAt * word), startMs, timer);
    return failures;
  }

  private report(timings: BigInt64Array, startMs: number, timer: KernelTimer): void {
    const spans = new Map<number, { start: number; ms: number }>();
    const kernelOfStep = this.stepsByKernel.flatMap((own, kernel) => own.map(() => kernel));
    kernelOfStep.forEach((kernel, step) => {
      const [began, took] = timings.subarray(step * timingWords);
      const span = spans.get(kernel) ?? { start: Number(began - timings[0]) / 1e6, ms: 0 };
      spans.set(kernel, { start: span.start, ms: span.ms + Number(took) / 1e6 });
    });
    for (const [kernel, { start, ms }] of spans) timer(kernel, startMs + start, ms);
  }
}
