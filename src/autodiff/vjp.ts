/** The op that differentiates a function by running it again, on a tape. */

import { releaseAll } from "../core/counted.ts";
import { invalid } from "../core/status.ts";
import type { Graph } from "../ir/graph.ts";
import { agreed } from "../ops/arguments.ts";
import * as attr from "../ops/attrs.ts";
import { type Context, currentScope, runIn, type Tensor, temporary } from "../ops/context.ts";
import { defineMultiOp } from "../ops/define.ts";
import { identity } from "../ops/table/arrays/structure.ts";
import { byRunningAgain, call, resultSpecs } from "../ops/table/control.ts";
import { Tape } from "./tape.ts";
import { TapeContext } from "./tape-context.ts";

interface Request {
  readonly args: readonly Tensor[];
  readonly function: Graph;
  readonly sources: readonly number[];
  readonly targets: readonly number[];
}

class Rerun {
  private readonly tape = new Tape();
  readonly recording: Context;
  readonly primals: Tensor[];

  constructor(
    private readonly context: Context,
    private readonly origin: string | undefined,
    private readonly request: Request,
  ) {
    const { args, function: graph, sources } = request;
    this.recording = new TapeContext(context, this.tape);
    // Copies, since one tensor may be several arguments, each with a gradient of its own.
    this.primals = runIn(context, origin, () =>
      args.slice(0, graph.parameters.length).map((arg) => identity(arg)),
    );
    for (const at of sources) this.tape.watch(this.primals[at]);
  }

  /** Takes over the results. */
  gradients(results: readonly Tensor[]): Tensor[] {
    const { args, sources, targets } = this.request;
    const asked = {
      targets: targets.map((at) => results[at]),
      sources: sources.map((at) => this.primals[at]),
      outputGradients: args.slice(this.primals.length),
      unconnected: "zero" as const,
    };
    try {
      return this.tape.gradient(this.context, asked, this.origin) as Tensor[];
    } finally {
      releaseAll(results);
    }
  }

  release(): void {
    releaseAll([this.tape, ...this.primals]);
  }
}

defineMultiOp({
  name: "vjp",
  namespace: "raw",
  doc: "Runs a function on a tape. `args` are its arguments, then an output gradient for each of `targets`.",
  inputs: ["...args"],
  standalone: ["args"],
  attrs: {
    function: attr.graph("The function."),
    sources: attr.list(attr.size(), "The arguments whose gradients to give."),
    targets: attr.list(attr.size(), "The results to differentiate."),
  },
  outputs: "list",
  checksValues: true,
  infer({ args, function: graph, sources, targets, defaultFloat }) {
    const primals = args.slice(0, graph.parameters.length);
    const results = resultSpecs(graph, primals, defaultFloat);
    if (sources.some((at) => !primals[at]) || targets.some((at) => !results[at])) {
      throw invalid("sources and targets must number the function's arguments and results");
    }
    agreed(
      "output gradient",
      targets.map((at) => results[at]),
      args.slice(primals.length),
    );
    return sources.map((at) => primals[at]);
  },
  compose(request) {
    const { context, origin } = currentScope();
    const rerun = new Rerun(context, origin, request);
    try {
      const forward = () => call(rerun.primals, { function: request.function });
      return temporary(rerun.gradients(runIn(rerun.recording, origin, forward)));
    } finally {
      rerun.release();
    }
  },
  async interpret(interpreter, request) {
    const rerun = new Rerun(interpreter.context, interpreter.origin, request);
    try {
      const recording = interpreter.within(rerun.recording);
      return rerun.gradients(await recording.call(request.function, rerun.primals));
    } finally {
      rerun.release();
    }
  },
  gradient: byRunningAgain,
});
