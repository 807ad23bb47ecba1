/** A loaded plan, which is given fresh pointers for each run. */

import type { Plan } from "../../compiler/plan.ts";
import { writeElement } from "../../core/host-tensor.ts";
import { isScalar } from "../../core/scalar.ts";
import { neverAborted } from "../../core/waiting.ts";
import type { CheckFailure, Executable, KernelTimer, Launch } from "../device.ts";
import { addressOf, type CpuBuffer } from "./allocator.ts";
import { checkRecordWords, fixedSlots } from "./kernels/step.ts";
import type { NativePool } from "./native/pool.ts";
import { nativeWords, type StepTable, setWord, stepWords, word } from "./step-table.ts";

/** A commit runs through a cancel, unless it is followed by this much arithmetic. */
const longestUnstoppableNs = 50e6;

/** Room for a complex128. */
const scalarWords = 2;
const runHeaderWords = 5;
/** When a step began, and how long it ran. */
const timingWords = 2;

export class CpuExecutable implements Executable {
  readonly plan: Plan;
  private readonly constants: number;
  private readonly stepCount: number;
  private readonly commitStep: number;
  /** Before the commit, and from it on. */
  private readonly nanoseconds = [0, 0];
  private readonly isCommitLong: boolean;

  constructor(
    private readonly table: StepTable,
    private readonly pool: NativePool,
  ) {
    const { plan, kernels } = table;
    const workspace = kernels.reduce((most, kernel) => Math.max(most, kernel.workspaceBytes), 0);
    // Those of a stored plan lie anywhere in its file's bytes, and kernels need them aligned.
    const constants = plan.constants.byteOffset ? new Uint8Array(plan.constants) : plan.constants;
    this.plan = { ...plan, constants, arenaBytes: plan.arenaBytes + workspace };
    this.constants = constants.length > 0 ? addressOf(constants) : 0;
    const launched = plan.launches.kernels;
    const commitAt = plan.overwritten.length > 0 ? plan.commitAt : launched.length;
    this.stepCount = table.firstSteps[launched.length];
    this.commitStep = table.firstSteps[commitAt];
    let heavyNs = 0;
    launched.forEach((kernel, launch) => {
      const { nanoseconds, isUpdate } = kernels[kernel];
      this.nanoseconds[Number(launch >= commitAt)] += nanoseconds;
      if (launch >= commitAt && !isUpdate) heavyNs += nanoseconds;
    });
    this.isCommitLong = heavyNs > longestUnstoppableNs;
  }

  async run(launch: Launch): Promise<CheckFailure[]> {
    const { parameters, results, arena, signal, timer } = launch;
    const { checks, parameterDTypes } = this.plan;
    const scalarsAt = runHeaderWords + fixedSlots.count + parameters.length + results.length;
    const checksAt = scalarsAt + parameters.length * scalarWords;
    const timingsAt = checksAt + checks.length * checkRecordWords;
    const timed = timer ? this.stepCount : 0;
    const [halves, address] = nativeWords(timingsAt + timed * timingWords);
    const view = new DataView(halves.buffer);
    const stepAt = (step: number) => this.table.address + step * stepWords * word;
    const setSlot = (slot: number, value: number) => setWord(halves, runHeaderWords + slot, value);

    setWord(halves, 1, stepAt(0));
    setWord(halves, 2, stepAt(this.commitStep));
    if (timer) setWord(halves, 4, address + timingsAt * word);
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

    const askToYield = (asked: boolean) => setWord(halves, 0, Number(asked));
    const startMs = timer ? performance.now() : 0;
    const uses = (buffer: number) =>
      [arena, ...parameters, ...results].some((given) => (given as CpuBuffer).address === buffer);
    const [run, [early, late]] = [{ address, askToYield, uses }, this.nanoseconds];
    await this.pool.run(run, early, signal);
    const failures = checks.flatMap((_, check) => {
      const at = (checksAt + check * checkRecordWords) * word;
      return view.getUint8(at) ? [{ check, index: view.getBigInt64(at + word, true) }] : [];
    });
    if (this.commitStep < this.stepCount) {
      const isSpoiled = failures.length > 0 && launch.spoilsVariables?.(failures);
      const areKept = (isSpoiled || this.isCommitLong) && (await launch.keepVariables?.());
      if (isSpoiled && !areKept) return failures;
      signal.throwIfAborted();
      setWord(halves, 2, stepAt(this.stepCount));
      await this.pool.run(run, late, areKept ? signal : neverAborted, signal);
    }
    if (timer) this.report(new BigInt64Array(view.buffer, timingsAt * word), startMs, timer);
    return failures;
  }

  private report(timings: BigInt64Array, startMs: number, timer: KernelTimer): void {
    const { firstSteps } = this.table;
    for (let launch = 0; launch + 1 < firstSteps.length; launch++) {
      const own = timings.subarray(
        firstSteps[launch] * timingWords,
        firstSteps[launch + 1] * timingWords,
      );
      const took = own.reduce((sum, each, at) => (at % timingWords ? sum + each : sum), 0n);
      if (own.length > 0)
        timer(launch, startMs + Number(own[0] - timings[0]) / 1e6, Number(took) / 1e6);
    }
  }
}
