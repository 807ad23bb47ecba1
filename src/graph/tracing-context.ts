/** Records ops as a graph. Variables become extra parameters and results, so the graph is pure. */

import { releaseAll } from "../core/counted.ts";
import type { DType } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import type { TensorSpec } from "../core/spec.ts";
import { invalid, StatusError } from "../core/status.ts";
import { type Edge, Graph, type Signature } from "../ir/graph.ts";
import { type Context, type Placing, runIn, Tensor, type Variable } from "../ops/context.ts";
import { Environment, TracedFunction } from "../ops/function.ts";
import { findOp } from "../ops/registry.ts";
import { constant } from "../ops/table/arrays/creation.ts";
import { ensureShape, identity, readAssigned } from "../ops/table/arrays/structure.ts";
import { stateParameters } from "../ops/variation.ts";
import { followSizes } from "./traced-sizes.ts";

const mostNodes = 1_000_000;

export class TracedTensor extends Tensor {
  constructor(
    spec: TensorSpec,
    readonly trace: TracingContext,
    device?: string,
  ) {
    super(spec, device);
  }
}

export function leakedTensorError(): StatusError {
  return invalid(
    "a traced tensor has no value outside its function; return it from the function to use it",
  );
}

interface Node {
  readonly signature: Signature;
  readonly inputs: readonly Tensor[];
  readonly outputs: readonly Tensor[];
  readonly origin: string | undefined;
}

export class TracingContext implements Context {
  /** If set, `finish` throws it. */
  failure: StatusError | undefined;
  private parameters: Tensor[] = [];
  private readonly names: TensorSpec["names"][] = [];
  private nodes: Node[] = [];
  private captures = new Set<Tensor>();
  private variables = new Map<Variable, { initial: Tensor; current: Tensor }>();
  private open = true;

  constructor(readonly defaultFloat: DType) {}

  readonly placing: Placing = ({ device }) => device;

  addParameter(spec: TensorSpec): Tensor {
    this.requireOpen();
    const parameter = new TracedTensor(spec, this);
    this.parameters.push(parameter);
    this.names.push(spec.names);
    return parameter;
  }

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[] {
    this.requireOpen();
    if (this.nodes.length >= mostNodes) {
      throw new StatusError("RESOURCE_EXHAUSTED", `a function can have at most ${mostNodes} ops`);
    }
    for (const input of inputs) this.admit(input);
    const homes = findOp(signature.op).homes?.(signature.attrs);
    const outputs = signature.outputs.map(
      (spec, at) => new TracedTensor(spec, this, homes?.[at] ?? signature.device),
    );
    this.nodes.push({ signature, inputs, outputs, origin });
    followSizes(signature, inputs, outputs);
    return [...outputs];
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    return this.run(() => constant({ value: HostTensor.of(dtype, [], [value]) }));
  }

  read(variable: Variable): Tensor {
    const { initial, current } = this.stateOf(variable);
    return this.run(() =>
      current === initial ? identity(initial) : readAssigned(current, initial),
    );
  }

  assign(variable: Variable, value: Tensor): void {
    this.stateOf(variable).current = this.run(() => ensureShape(value, { shape: variable.shape }));
  }

  /** Ends the trace. */
  finish(results: readonly Tensor[]): TracedFunction {
    this.requireOpen();
    if (this.failure) throw this.failure;
    for (const result of results) this.admit(result);
    const entries = [...this.variables];
    const changed = entries.filter(([, { initial, current }]) => current !== initial);
    const states = [...new Set([...changed, ...entries])];
    // A loop reads these on its next turn, and no gradient passes through an assignment.
    const updates = changed.map(([variable]) => this.read(variable));
    const parameters = [...this.parameters, ...states.map(([, s]) => s.initial), ...this.captures];
    const tensors = [...parameters, ...this.nodes.flatMap(({ outputs }) => outputs)];
    const edges = new Map(tensors.map((tensor, edge) => [tensor, edge]));
    const edgeOf = (tensor: Tensor): Edge => edges.get(tensor) as Edge;
    const graph = new Graph(
      parameters.map(({ dtype, shape }, at) => ({
        dtype,
        shape,
        ...(this.names[at] && { names: this.names[at] }),
      })),
      this.nodes.map(({ signature, inputs, origin }) => ({
        signature,
        inputs: inputs.map(edgeOf),
        origin,
      })),
      [...results, ...updates].map(edgeOf),
    );
    const variables = states.map(([variable]) => variable.retain());
    for (const [at, variable] of variables.entries())
      variable.isRandomState ||= stateParameters(graph).has(this.parameters.length + at);
    const captures = [...this.captures].map((tensor) => tensor.retain());
    this.abandon();
    return new TracedFunction(graph, new Environment(variables, changed.length, captures));
  }

  /** Ends the trace with no function. */
  abandon(): void {
    this.open = false;
    releaseAll([...this.captures, ...this.variables.keys()]);
    [this.parameters, this.nodes, this.captures, this.variables] = [[], [], new Set(), new Map()];
  }

  /** A tensor from outside, whether eager or of an enclosing trace, is captured. */
  private admit(tensor: Tensor): void {
    if (tensor instanceof TracedTensor) {
      if (tensor.trace === this) return;
      if (!tensor.trace.open) throw leakedTensorError();
    }
    if (!this.captures.has(tensor)) this.captures.add(tensor.retain());
  }

  private stateOf(variable: Variable): { initial: Tensor; current: Tensor } {
    this.requireOpen();
    let state = this.variables.get(variable);
    if (!state) {
      const initial = new TracedTensor(variable, this);
      state = { initial, current: initial };
      this.variables.set(variable.retain(), state);
    }
    return state;
  }

  private run(body: () => Tensor): Tensor {
    return runIn(this, undefined, () => [body()])[0];
  }

  private requireOpen(): void {
    if (!this.open) throw new StatusError("FAILED_PRECONDITION", "this trace has already ended");
  }
}
