/** Which context a lane's ops run in: eager or the innermost trace, under its active tapes. */

import { Accumulator, AccumulatorContext } from "../../autodiff/accumulator.ts";
import type { Tape } from "../../autodiff/tape.ts";
import { TapeContext } from "../../autodiff/tape-context.ts";
import { releaseAll } from "../../core/counted.ts";
import { asStatus, StatusError } from "../../core/status.ts";
import { TracingContext } from "../../graph/tracing-context.ts";
import type { Context, Tensor, Variable } from "../../ops/context.ts";
import { deepestNesting, type Quota } from "../limits.ts";
import { tooManyOps } from "./graph-size.ts";

type Recorder = Tape | Accumulator;

interface Frame {
  readonly base: Context;
  /** A trace starts with none: the tapes around it see its call, not its tracing. */
  readonly recorders: Recorder[];
  /** How many the trace has, with its calls written out. They are charged until it ends. */
  ops: number;
  /** The first id of the command that began the trace. */
  readonly name?: unknown;
}

export class ContextStack {
  current: Context;
  private readonly frames: Frame[];

  constructor(
    private readonly eager: Context,
    private readonly quota: Quota,
  ) {
    this.frames = [{ base: eager, recorders: [], ops: 0 }];
    this.current = eager;
  }

  get isTracing(): boolean {
    return this.frames.length > 1;
  }

  get traceName(): unknown {
    return this.top.name;
  }

  get isIdle(): boolean {
    return this.current === this.eager;
  }

  /** For a snapshot: each frame's name, and those of its recorders that the client still has. */
  outline(): [name: unknown, recorders: Recorder[]][] {
    return this.frames.map(({ name, recorders }) => [
      name,
      recorders.filter(({ references }) => references > 1),
    ]);
  }

  /** Whether a tape or an accumulator that is open would differentiate an op on `x`. */
  follows(x: Tensor | Variable): boolean {
    return this.frames.some(({ recorders }) => recorders.some((recorder) => recorder.follows(x)));
  }

  /** A refusal fails the trace, since the op may be a call that assigns. */
  chargeTrace(ops: number, most: number): void {
    try {
      if (this.top.ops + ops > most) throw tooManyOps(most);
      this.quota.take(ops);
    } catch (error) {
      this.failTrace(asStatus(error));
      throw error;
    }
    this.top.ops += ops;
  }

  enter(recorder: Recorder): void {
    const { recorders } = this.top;
    if (recorders.includes(recorder))
      throw new StatusError("FAILED_PRECONDITION", "this tape is already recording");
    // One that the client has freed can never be exited, as when Ctrl-C lands in `__exit__`.
    for (const stray of recorders.filter(({ references }) => references === 1)) this.exit(stray);
    this.requireRoom(recorders.length);
    recorders.push(recorder.retain());
    this.rebuild();
  }

  exit(recorder: Recorder): void {
    const { recorders } = this.top;
    if (!recorders.includes(recorder))
      throw new StatusError("FAILED_PRECONDITION", "this tape is not recording");
    releaseAll(recorders.splice(recorders.indexOf(recorder), 1));
    this.rebuild();
  }

  beginTrace(name: unknown): TracingContext {
    this.requireRoom(this.frames.length);
    const trace = new TracingContext(this.eager.defaultFloat);
    this.frames.push({ base: trace, recorders: [], ops: 0, name });
    this.rebuild();
    return trace;
  }

  /** A function that lacks one of its assignments must never be made. */
  failTrace(error: StatusError): void {
    if (this.isTracing) (this.top.base as TracingContext).failure ??= error;
  }

  /** The caller must finish or abandon the trace. */
  endTrace(): TracingContext {
    if (!this.isTracing)
      throw new StatusError("FAILED_PRECONDITION", "no function is being traced");
    const { base, recorders, ops } = this.frames.pop() as Frame;
    this.quota.give(ops);
    releaseAll(recorders);
    this.rebuild();
    return base as TracingContext;
  }

  clear(): void {
    while (this.isTracing) this.endTrace().abandon();
    releaseAll(this.top.recorders.splice(0));
    this.rebuild();
  }

  private get top(): Frame {
    return this.frames[this.frames.length - 1];
  }

  private requireRoom(depth: number): void {
    if (depth < deepestNesting) return;
    throw new StatusError(
      "RESOURCE_EXHAUSTED",
      `tapes and traces can nest at most ${deepestNesting} deep`,
    );
  }

  private rebuild(): void {
    const { base, recorders } = this.top;
    this.current = recorders.reduce<Context>(
      (inner, recorder) =>
        recorder instanceof Accumulator
          ? new AccumulatorContext(inner, recorder)
          : new TapeContext(inner, recorder),
      base,
    );
  }
}
