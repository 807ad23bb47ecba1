/** Which context a session's ops run in: eager or the innermost trace, under its active tapes. */

import type { Tape } from "../../autodiff/tape.ts";
import { TapeContext } from "../../autodiff/tape-context.ts";
import { releaseAll } from "../../core/counted.ts";
import { StatusError } from "../../core/status.ts";
import { TracingContext } from "../../graph/tracing-context.ts";
import type { Context } from "../../ops/context.ts";

const deepestNesting = 64;

interface Frame {
  readonly base: Context;
  /** A trace starts with none: the tapes around it see its call, not its tracing. */
  readonly tapes: Tape[];
}

export class ContextStack {
  current: Context;
  private readonly frames: Frame[];

  constructor(private readonly eager: Context) {
    this.frames = [{ base: eager, tapes: [] }];
    this.current = eager;
  }

  get isTracing(): boolean {
    return this.frames.length > 1;
  }

  enterTape(tape: Tape): void {
    const { tapes } = this.top;
    if (tapes.includes(tape))
      throw new StatusError("FAILED_PRECONDITION", "this tape is already recording");
    this.requireRoom(tapes.length);
    tapes.push(tape.retain());
    this.rebuild();
  }

  exitTape(tape: Tape): void {
    const { tapes } = this.top;
    if (!tapes.includes(tape))
      throw new StatusError("FAILED_PRECONDITION", "this tape is not recording");
    releaseAll(tapes.splice(tapes.indexOf(tape), 1));
    this.rebuild();
  }

  beginTrace(): TracingContext {
    this.requireRoom(this.frames.length);
    const trace = new TracingContext(this.eager.defaultFloat);
    this.frames.push({ base: trace, tapes: [] });
    this.rebuild();
    return trace;
  }

  /** The caller must finish or abandon the trace. */
  endTrace(): TracingContext {
    if (!this.isTracing)
      throw new StatusError("FAILED_PRECONDITION", "no function is being traced");
    const { base, tapes } = this.frames.pop() as Frame;
    releaseAll(tapes);
    this.rebuild();
    return base as TracingContext;
  }

  clear(): void {
    while (this.isTracing) this.endTrace().abandon();
    releaseAll(this.top.tapes.splice(0));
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
    const { base, tapes } = this.top;
    this.current = tapes.reduce<Context>((inner, tape) => new TapeContext(inner, tape), base);
  }
}
