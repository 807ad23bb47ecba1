/** A plan's launches as the table that `pool.c` walks: for each step its code, arguments and tiles. */

import { type Plan, spaces } from "../../compiler/plan.ts";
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

/** What is worked out once for each distinct kernel. */
export class KernelSteps {
  readonly nanoseconds: number;
  /** Each step's arguments. */
  readonly words: readonly Int32Array[];
  readonly wordCount: number;

  constructor(
    readonly steps: readonly Step[],
    /** See `compiler/commit.ts`. */
    readonly isUpdate: boolean,
  ) {
    this.nanoseconds = steps.reduce((sum, step) => sum + step.nanoseconds, 0);
    this.wordCount = steps.reduce((sum, step) => sum + step.args.length, 0);
    this.words = steps.map(({ args }) => {
      const halves = new Int32Array(2 * args.length);
      for (const [at, argument] of args.entries()) setWord(halves, at, argument);
      return halves;
    });
  }
}

export interface StepTable {
  /** Kept, so that the memory is. */
  readonly halves: Int32Array;
  readonly address: number;
  /** For each launch, its first step; and then the count of all steps. */
  readonly firstSteps: Int32Array;
}

/** It pauses now and then. `codeOf` gives the address of a step's code. */
export function* writeStepTable(
  { launches, buffers, parameterDTypes, arenaBytes }: Plan,
  kernels: readonly KernelSteps[],
  codeOf: (step: Step) => number,
): Generator<void, StepTable> {
  const firstSteps = new Int32Array(launches.kernels.length + 1);
  let wordCount = 0;
  launches.kernels.forEach((kernel, launch) => {
    firstSteps[launch + 1] = firstSteps[launch] + kernels[kernel].steps.length;
    wordCount += kernels[kernel].wordCount;
  });
  let cursor = firstSteps[launches.kernels.length] * stepWords;
  const [halves, address] = nativeWords(cursor + wordCount);
  const codes = kernels.map(({ steps }) => steps.map(codeOf));
  const firstSlots = { ...fixedSlots, parameter: fixedSlots.count };
  const slots = spaces.map((space) =>
    space === "result" ? fixedSlots.count + parameterDTypes.length : firstSlots[space],
  );

  const place = (at: number, launch: number, own: number, offset: number): void => {
    let [slot, start] = [fixedSlots.arena, arenaBytes];
    if (own === ownSlots.checkRecord) {
      slot = fixedSlots.checks;
      start = launches.checks[launch] * checkRecordWords * word;
    } else if (own !== ownSlots.workspace) {
      const buffer = launches.buffers[launches.starts[launch] + own];
      slot = slots[buffers.spaces[buffer]];
      start = buffers.positions[buffer];
      if (slot >= fixedSlots.count) {
        slot += start;
        start = 0;
      }
    }
    setWord(halves, at, slot);
    setWord(halves, at + 1, start + offset);
  };
  const writeLaunch = (launch: number): void => {
    const kernel = launches.kernels[launch];
    const { steps, words } = kernels[kernel];
    for (let step = 0; step < steps.length; step++) {
      const { args, places, tiles, nanoseconds } = steps[step];
      const head = (firstSteps[launch] + step) * stepWords;
      setWord(halves, head, codes[kernel][step]);
      setWord(halves, head + 1, address + cursor * word);
      setWord(halves, head + 2, tiles);
      setWord(halves, head + 3, Math.min(tiles, Math.ceil((ticketNs * tiles) / nanoseconds)));
      halves.set(words[step], 2 * cursor);
      for (let at = places.at; at < places.at + 2 * places.count; at += 2)
        place(cursor + at, launch, args[at], args[at + 1]);
      cursor += args.length;
    }
  };
  for (let launch = 0; launch < launches.kernels.length; launch++) {
    writeLaunch(launch);
    if (launch % 1024 === 1023) yield;
  }
  return { halves, address, firstSteps };
}
