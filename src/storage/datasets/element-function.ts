/** Runs a traced function on elements, in a context of its own, apart from the session's queue. */

import { releaseAll } from "../../core/counted.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { asStatus, invalid, type StatusError } from "../../core/status.ts";
import type { Graph } from "../../ir/graph.ts";
import { checkArguments } from "../../ops/arguments.ts";
import { Tensor } from "../../ops/context.ts";
import { effectsIn } from "../../ops/dynamic.ts";
import { Environment, TracedFunction } from "../../ops/function.ts";
import type { Computed } from "../../runtime/delegate.ts";
import { createEager } from "../../runtime/eager.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { interpreterOf } from "../../runtime/interpreter.ts";
import { download, upload } from "../../runtime/transfer.ts";
import type { Element, Pass } from "./dataset.ts";
import { specsOf, tensorsOf } from "./tensors.ts";

/** The results for the first elements. If those are not all, `failure` is the next one's. */
export interface Outcome {
  readonly results: HostTensor[][];
  readonly failure?: StatusError;
}

/** Elements are made ahead, at no set time, so the function's variables are read now. */
export function withPresentValues(
  eager: EagerContext,
  { graph, environment }: TracedFunction,
): TracedFunction {
  const { variables, assigned, captures } = environment;
  if (variables.some(({ isRandomState }, at) => at < assigned !== !!isRandomState))
    throw invalid("the function cannot assign a variable, since it runs ahead of the loop");
  const streams = variables.slice(0, assigned).map((variable) => variable.retain());
  const values = variables.slice(assigned).map((variable) => eager.read(variable));
  const fixed = [...values, ...captures.map((capture) => capture.retain())];
  return new TracedFunction(graph, new Environment(streams, assigned, fixed));
}

export class ElementFunction {
  readonly outputs: readonly TensorSpec[];

  private constructor(
    private readonly eager: EagerContext,
    private readonly graph: Graph,
    private readonly inputs: readonly TensorSpec[],
    /** The values of its variables and captures. Null stands for the random state. */
    private readonly extras: readonly (Tensor | null)[],
  ) {
    this.outputs = graph.outputSpecs().slice(0, graph.outputs.length - Number(this.draws));
  }

  /** The function must come from `withPresentValues`, and outlive the result. */
  static async bind(
    eager: EagerContext,
    { graph, environment, arity }: TracedFunction,
    inputs: readonly TensorSpec[],
  ): Promise<ElementFunction> {
    checkArguments(graph.parameters.slice(0, arity), inputs);
    if (graph.nodes.some(({ signature }) => effectsIn(signature).length > 0))
      throw invalid("the function cannot have a collective, since it runs ahead of the loop");
    const extras = environment.members.map((member) => (member instanceof Tensor ? member : null));
    for (const extra of extras) if (extra) await eager.computed(extra);
    return new ElementFunction(eager, graph, inputs, extras);
  }

  get draws(): boolean {
    return this.extras.includes(null);
  }

  /** Element `i` draws from a stream of its own, with the key `firstKey + i`. Only a cancel throws. */
  async run(pass: Pass, elements: readonly Element[], firstKey: bigint): Promise<Outcome> {
    const { devices, placer, defaultFloat, runContext } = this.eager;
    const { signal } = pass;
    const inner = createEager(devices, { ...runContext, signal, placer, defaultFloat });
    const [queued, results] = [[] as Tensor[][], [] as HostTensor[][]];
    let failure: StatusError | undefined;
    const fail = (error: unknown): void => {
      failure = asStatus(error);
    };
    const queueAll = async (): Promise<void> => {
      for (const [at, element] of elements.entries()) {
        queued.push(await this.queue(inner, pass, element, firstKey + BigInt(at)));
        // Together, each count of elements and each mix of shapes would be a new graph to plan.
        void inner.flush();
      }
    };
    const readAll = async (): Promise<void> => {
      for (const tensors of queued) {
        const values = [];
        for (const tensor of tensors) values.push(await download(inner, tensor));
        results.push(values);
      }
    };
    await queueAll().catch(fail);
    await readAll().catch(fail);
    releaseAll(queued.flat());
    await inner.flush();
    if (failure && signal.aborted) throw signal.reason;
    return { results, failure };
  }

  private async queue(
    inner: EagerContext,
    pass: Pass,
    element: Element,
    key: bigint,
  ): Promise<Tensor[]> {
    await pass.pause();
    const { host } = inner.devices;
    const args: Tensor[] = await tensorsOf(
      inner,
      pass,
      element,
      specsOf(this.inputs, element),
      host,
    );
    try {
      for (const extra of this.extras) {
        const state = () => HostTensor.of("uint64", [2], [BigInt.asUintN(64, key), 0n]);
        args.push(
          extra
            ? inner.alias(extra as Tensor & Computed, extra.device)
            : upload(inner, state(), host),
        );
      }
      const outputs = await interpreterOf(inner).call(this.graph, args);
      releaseAll(outputs.splice(this.outputs.length));
      return outputs;
    } finally {
      releaseAll(args);
    }
  }
}
