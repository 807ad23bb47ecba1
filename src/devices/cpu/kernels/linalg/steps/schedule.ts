/** The steps of one factorisation, in order, and its working memory. */

import { lineWords, paddedStride } from "../../../../../ir/factorization.ts";
import type { BufferRef, Step, StepContext } from "../../step.ts";
import { roundUp } from "../../step.ts";
import { Block } from "./block.ts";
import { type Arguments, type Kernel, lanesOf, type Parameters, type Share } from "./kernel.ts";

/** `nanoseconds` is roughly what all the rounds take on one real matrix. */
interface Work {
  readonly rounds?: number;
  readonly nanoseconds: number;
}

/** A loop that takes longer is done in parts. Each is a step, which takes time to prepare. */
const [partNanoseconds, mostParts] = [2e6, 1024];

const [tileOverheadNanoseconds, leastTileNanoseconds] = [20, 2000];

export class Schedule {
  private readonly steps: Step[] = [];
  private workspaceBytes = 0;

  constructor(
    private readonly context: StepContext,
    private readonly batch: number,
    readonly planes: number,
  ) {}

  get target(): StepContext["target"] {
    return this.context.target;
  }

  /** How many threads each matrix has. It may decide how work is shared, never what is computed. */
  get threads(): number {
    return Math.ceil(this.context.threads / this.batch);
  }

  /** Working memory, which starts undefined. Its rows are whole cache lines. */
  temporary(rows: number, columns: number, planes = this.planes): Block {
    const rowStride = paddedStride(roundUp(columns, lineWords));
    const [slot, start] = this.context.workspace;
    const [first, planeWords] = [start + this.workspaceBytes, rows * rowStride];
    const places = Array.from(
      { length: planes },
      (_, plane): BufferRef => [slot, first + 8 * plane * planeWords],
    );
    const batchStride = planes * planeWords;
    this.workspaceBytes += 8 * this.batch * batchStride;
    return new Block(places, { rows, columns, rowStride, columnStride: 1, batchStride });
  }

  /** Each round follows the one before. */
  inOrder<P extends Parameters>(kernel: Kernel<P>, given: Arguments<P>, work: Work, first = 0) {
    const { rounds = 1 } = work;
    const parts = Math.min(Math.ceil(this.timeOf(work) / partNanoseconds), mostParts);
    const tileRounds = Math.ceil(rounds / parts);
    for (let done = 0; done < rounds; done += tileRounds) {
      const count = Math.min(tileRounds, rounds - done);
      const share = { firstRound: first + done, endRound: first + done + count, tileRounds };
      this.add(kernel, given, share, (this.timeOf(work) * count) / rounds);
    }
  }

  /** Threads share the rounds. */
  inParallel<P extends Parameters>(kernel: Kernel<P>, given: Arguments<P>, work: Work): void {
    const { rounds = 1 } = work;
    if (rounds === 0) return;
    const tileRounds = Math.ceil((leastTileNanoseconds * rounds) / this.timeOf(work));
    this.add(kernel, given, { endRound: rounds, tileRounds }, this.timeOf(work));
  }

  /** One round, which has a matrix in each lane. */
  acrossLanes<P extends Parameters>(kernel: Kernel<P>, given: Arguments<P>, work: Work): void {
    this.add(kernel, given, { tileItems: lanesOf(this.target) }, this.timeOf(work));
  }

  finish(): Step[] {
    const [first, ...rest] = this.steps;
    return [{ ...first, workspaceBytes: this.workspaceBytes }, ...rest];
  }

  private timeOf({ nanoseconds }: Work): number {
    return tileOverheadNanoseconds + nanoseconds * this.planes ** 2;
  }

  private add<P extends Parameters>(
    kernel: Kernel<P>,
    given: Arguments<P>,
    share: Partial<Share>,
    nanoseconds: number,
  ): void {
    const { batch, target } = this;
    const whole = { firstRound: 0, endRound: 1, tileRounds: 1, batch, tileItems: 1, ...share };
    const step = kernel.step(given, whole, target);
    this.steps.push({ ...step, nanoseconds: nanoseconds * Math.ceil(batch / whole.tileItems) });
  }
}
