/** A plan's launches as the table that `pool.c` walks: for each step its code, arguments and tiles. */

import { type Launches, type Plan, spaces } from "../../compiler/plan.ts";
import { addressOf } from "./allocator.ts";
import { checkRecordWords, fixedSlots, ownSlots, type Step } from "./kernels/step.ts";

export const word = 8;
export const stepWords = 4;

/** Drawing a ticket costs far less than this much work. */
const ticketNs = 5000;

/** Words are written as pairs of halves, which is faster than through bigints, and as exact. */
export function setWord(halves: Int32Array, index: number, value: number): void {
  halves[2 * index] = value;
  halves[2 * index + 1] = Math.floor(value / 2 ** 32);
}

/** An ArrayBuffer's memory never moves, so native code can hold its address. */
export function nativeWords(count: number): [halves: Int32Array, address: number] {
  const buffer = new ArrayBuffer((count + 1) * word);
  return [new Int32Array(buffer), addressOf(new Uint8Array(buffer))];
}

/** Of three tickets on two threads, the last would run alone. */
function tilesPerTicket({ tiles, nanoseconds }: Step, threads: number): number {
  const worthwhile = Math.max(1, Math.round(nanoseconds / ticketNs));
  return Math.ceil(tiles / (worthwhile - (worthwhile > threads ? worthwhile % threads : 0)));
}

/** What is worked out once for each distinct kernel. */
export class KernelSteps {
  readonly nanoseconds: number;
  readonly workspaceBytes: number;
  /** For each step. */
  readonly words: readonly Int32Array[];
  readonly tilesPerTicket: readonly number[];
  readonly wordCount: number;

  constructor(
    readonly steps: readonly Step[],
    /** See `compiler/commit.ts`. */
    readonly isUpdate: boolean,
    threads: number,
  ) {
    this.nanoseconds = steps.reduce((sum, step) => sum + step.nanoseconds, 0);
    this.workspaceBytes = steps.reduce((most, step) => Math.max(most, step.workspaceBytes ?? 0), 0);
    this.wordCount = steps.reduce((sum, step) => sum + step.args.length, 0);
    this.tilesPerTicket = steps.map((step) => tilesPerTicket(step, threads));
    this.words = steps.map(({ args }) => {
      const halves = new Int32Array(2 * args.length);
      for (let at = 0; at < args.length; at++) setWord(halves, at, args[at]);
      return halves;
    });
  }
}

export interface StepTable {
  readonly plan: Plan;
  readonly kernels: readonly KernelSteps[];
  /** Kept, so that the memory is. */
  readonly halves: Int32Array;
  readonly address: number;
  /** For each launch, its first step; and then the count of all steps. */
  readonly firstSteps: Int32Array;
  /** The table whose arguments some of its steps point at. */
  readonly base: StepTable | undefined;
}

/** For each template, the table that its other plans may share with. */
export type Bases = WeakMap<Launches, StepTable>;

/** Flags the launches whose arguments are as in `base`. At a new size, most are. */
function sharedWith(base: StepTable, plan: Plan, kernels: readonly KernelSteps[]): Uint8Array {
  const { launches, buffers, arenaBytes } = plan;
  const [{ positions }, shared] = [base.plan.buffers, new Uint8Array(launches.kernels.length)];
  for (let launch = 0; launch < shared.length; launch++) {
    const kernel = launches.kernels[launch];
    let isSame = kernels[kernel] === base.kernels[kernel];
    if (kernels[kernel].workspaceBytes > 0) isSame &&= arenaBytes === base.plan.arenaBytes;
    const end = launches.starts[launch + 1] ?? launches.buffers.length;
    for (let at = launches.starts[launch]; isSame && at < end; at++)
      isSame = buffers.positions[launches.buffers[at]] === positions[launches.buffers[at]];
    shared[launch] = Number(isSame);
  }
  return shared;
}

class TableWriter {
  private readonly slots: readonly number[];

  constructor(
    private readonly table: StepTable,
    private readonly codes: readonly (readonly number[])[],
    private cursor: number,
  ) {
    const firstSlots = { ...fixedSlots, parameter: fixedSlots.count };
    this.slots = spaces.map((space) =>
      space === "result" ? fixedSlots.count + table.plan.parameterDTypes.length : firstSlots[space],
    );
  }

  /** With `base`, the launch takes its arguments from there. */
  write(launch: number, base: StepTable | undefined): void {
    const { plan, kernels, halves, firstSteps } = this.table;
    const kernel = plan.launches.kernels[launch];
    const { steps, words, tilesPerTicket } = kernels[kernel];
    for (let step = 0; step < steps.length; step++) {
      const head = (firstSteps[launch] + step) * stepWords;
      setWord(halves, head, this.codes[kernel][step]);
      setWord(halves, head + 2, steps[step].tiles);
      setWord(halves, head + 3, tilesPerTicket[step]);
      if (base) {
        const theirs = 2 * ((base.firstSteps[launch] + step) * stepWords + 1);
        halves[2 * head + 2] = base.halves[theirs];
        halves[2 * head + 3] = base.halves[theirs + 1];
      } else setWord(halves, head + 1, this.writeArguments(launch, steps[step], words[step]));
    }
  }

  /** Gives their address. */
  private writeArguments(launch: number, { args, places }: Step, words: Int32Array): number {
    const [{ halves, address }, start] = [this.table, this.cursor];
    halves.set(words, 2 * start);
    for (let at = places.at; at < places.at + 2 * places.count; at += 2)
      this.place(start + at, launch, args[at], args[at + 1]);
    this.cursor += args.length;
    return address + start * word;
  }

  private place(at: number, launch: number, own: number, offset: number): void {
    const { launches, buffers, arenaBytes } = this.table.plan;
    let slot = fixedSlots.arena;
    let start = arenaBytes;
    if (own === ownSlots.checkRecord) {
      slot = fixedSlots.checks;
      start = launches.checks[launch] * checkRecordWords * word;
    } else if (own !== ownSlots.workspace) {
      const buffer = launches.buffers[launches.starts[launch] + own];
      slot = this.slots[buffers.spaces[buffer]];
      start = buffers.positions[buffer];
      if (slot >= fixedSlots.count) {
        slot += start;
        start = 0;
      }
    }
    setWord(this.table.halves, at, slot);
    setWord(this.table.halves, at + 1, start + offset);
  }
}

/** It pauses now and then. `codeOf` gives the address of a step's code. */
export function* writeStepTable(
  plan: Plan,
  kernels: readonly KernelSteps[],
  codeOf: (step: Step) => number,
  bases: Bases = new WeakMap(),
): Generator<void, StepTable> {
  const [{ launches }, base] = [plan, bases.get(plan.launches)];
  const [count, shared] = [launches.kernels.length, base && sharedWith(base, plan, kernels)];
  const firstSteps = new Int32Array(count + 1);
  let wordCount = 0;
  launches.kernels.forEach((kernel, launch) => {
    firstSteps[launch + 1] = firstSteps[launch] + kernels[kernel].steps.length;
    if (!shared?.[launch]) wordCount += kernels[kernel].wordCount;
  });
  const [halves, address] = nativeWords(firstSteps[count] * stepWords + wordCount);
  const table = { plan, kernels, halves, address, firstSteps, base };
  const codes = kernels.map(({ steps }) => steps.map(codeOf));
  const writer = new TableWriter(table, codes, firstSteps[count] * stepWords);
  for (let launch = 0; launch < count; launch++) {
    writer.write(launch, shared?.[launch] ? base : undefined);
    if (launch % 1024 === 1023) yield;
  }
  if (!base) bases.set(launches, table);
  return table;
}
