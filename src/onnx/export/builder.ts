/** Collects the nodes of an ONNX graph. Equal nodes and constants are made once. */

import { type DType, integerRange, isFloat, isInteger, widened } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { PartialShape } from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import { dataTypeOf } from "../messages.ts";
import { carrierOf, isData } from "./kernels.ts";

/** A tensor of the graph. The steps within one op's form have a null shape. */
export interface Value extends TensorSpec {
  readonly name: string;
}

/** A scalar takes the dtype of the tensors beside it. */
export type Operand = Value | number | bigint | boolean;

export const isValue = (operand: unknown): operand is Value =>
  typeof operand === "object" && operand !== null && "name" in operand;

export interface Body {
  readonly inputs: readonly Value[];
  readonly nodes: readonly Node[];
  readonly outputs: readonly Value[];
}

/** A plain number is an int. */
export type Attribute = number | string | readonly number[] | { float: number } | Body;

type Attributes = Readonly<Record<string, Attribute>>;

export interface Node {
  readonly type: string;
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly attributes: Attributes;
  /** It stands for an op that has no form, which matters only if the node is used. */
  readonly refusal?: string;
}

interface Scope {
  readonly nodes: Node[];
  readonly known: Map<string, readonly Value[]>;
}

const mostNodes = 500_000;
const longestSharedConstant = 256;

const predicates = ["Equal", "Less", "LessOrEqual", "IsNaN", "IsInf"];
const givePositions = ["ArgMax", "ArgMin", "NonZero", "Shape"];

export class Builder {
  readonly constants = new Map<string, HostTensor>();
  private readonly constantsByBytes = new Map<string, Value>();
  private readonly scopes: Scope[] = [];
  private readonly taken: Set<string>;
  private count = 0;

  constructor(reserved: readonly string[]) {
    this.taken = new Set(reserved);
  }

  fresh(stem: string, { dtype, shape }: TensorSpec): Value {
    if (this.count > mostNodes)
      throw new StatusError("RESOURCE_EXHAUSTED", `a model can have at most ${mostNodes} nodes`);
    const name = `${stem}_${this.count++}`;
    return this.taken.has(name) ? this.fresh(stem, { dtype, shape }) : { name, dtype, shape };
  }

  constant(tensor: HostTensor): Value {
    const { dtype, shape, bytes } = tensor;
    const isShort = bytes.length <= longestSharedConstant;
    const key = isShort && `${dtype} ${shape} ${Buffer.from(bytes).toString("hex")}`;
    const value = (key && this.constantsByBytes.get(key)) || this.fresh("constant", tensor);
    if (key) this.constantsByBytes.set(key, value);
    this.constants.set(value.name, tensor);
    return value;
  }

  scalar(operand: Operand, dtype: DType): Value {
    return isValue(operand) ? operand : this.constant(HostTensor.of(dtype, [], [operand]));
  }

  ints(values: readonly number[]): Value {
    return this.constant(HostTensor.of("int64", [values.length], values));
  }

  /** A node exactly as given. A null input is one that is left out. */
  node(
    type: string,
    inputs: readonly (Value | null)[],
    attributes: Attributes,
    results: readonly TensorSpec[],
  ): readonly Value[] {
    const names = inputs.map((input) => input?.name ?? "");
    const key = !["If", "Loop"].includes(type) && JSON.stringify([type, names, attributes]);
    const known = key && this.scopes.find((scope) => scope.known.has(key))?.known.get(key);
    if (known) return known;
    const outputs = results.map((spec) => this.fresh(type.toLowerCase(), spec));
    this.scope.nodes.push({ type, inputs: names, outputs: outputs.map(nameOf), attributes });
    if (key) this.scope.known.set(key, outputs);
    return outputs;
  }

  /** A node with one output, in a wider dtype if ONNX Runtime needs one. */
  op(type: string, operands: readonly Operand[], attributes: Attributes = {}): Value {
    const { dtype } = operands.find((x, at) => isValue(x) && isData(type, at)) as Value;
    const carrier = carrierOf(type, dtype);
    const inputs = operands.map((x, at) => {
      if (!isData(type, at)) return this.scalar(x, "int64");
      return isValue(x) && x.dtype === dtype ? this.cast(x, carrier) : this.scalar(x, carrier);
    });
    const own = predicates.includes(type) ? "bool" : givePositions.includes(type) ? "int64" : null;
    const [output] = this.node(type, inputs, attributes, [{ dtype: own ?? carrier, shape: null }]);
    return this.cast(output, own ?? dtype);
  }

  /** As `astype`. ONNX leaves a float that an integer cannot hold undefined. */
  cast(x: Value, dtype: DType): Value {
    if (x.dtype === dtype) return x;
    if (!isFloat(x.dtype) || !isInteger(dtype)) return this.plainCast(x, dtype);
    const [y, [least, most]] = [this.cast(x, widened(x.dtype)), integerRange(dtype)];
    const isHigh = this.op("LessOrEqual", [Number(most + 1n), y]);
    const bounded = this.op("Max", [y, Number(least)]);
    const safe = this.where(this.op("Or", [isHigh, this.op("IsNaN", [y])]), 0, bounded);
    const result = this.where(isHigh, this.scalar(most, dtype), this.plainCast(safe, dtype));
    return { ...result, shape: x.shape };
  }

  where(condition: Value, x1: Operand, x2: Operand): Value {
    return this.op("Where", [condition, x1, x2]);
  }

  refuse(refusal: string, inputs: readonly Value[], results: readonly TensorSpec[]): Value[] {
    const outputs = results.map((spec) => this.fresh("refused", spec));
    const [from, to] = [inputs.map(nameOf), outputs.map(nameOf)];
    this.scope.nodes.push({ type: "", inputs: from, outputs: to, attributes: {}, refusal });
    return outputs;
  }

  /** A graph, which can read what the graphs around it have made so far. */
  body(inputs: readonly Value[], fill: () => readonly Value[], names?: readonly string[]): Body {
    const nodes: Node[] = [];
    this.scopes.push({ nodes, known: new Map() });
    try {
      // An output must be made in its own graph, and no two may be the same.
      const outputs = fill().map((result, at) => {
        const output = names ? { ...result, name: names[at] } : this.fresh("result", result);
        const [from, to] = [[result.name], [output.name]];
        nodes.push({ type: "Identity", inputs: from, outputs: to, attributes: {} });
        return output;
      });
      return { inputs, nodes, outputs };
    } finally {
      this.scopes.pop();
    }
  }

  branch(
    predicate: Value,
    ifTrue: () => readonly Value[],
    ifFalse: () => readonly Value[],
  ): readonly Value[] {
    const [then_branch, else_branch] = [ifTrue, ifFalse].map((fill) => this.body([], fill));
    const results = then_branch.outputs.map(({ dtype }) => ({ dtype, shape: null }));
    return this.node("If", [predicate], { then_branch, else_branch }, results);
  }

  /** `shapes` says what holds of the state on every turn. */
  loop(
    initial: readonly Value[],
    condition: (state: readonly Value[]) => Value,
    step: (state: readonly Value[]) => readonly Value[],
    shapes: readonly PartialShape[] = [],
  ): readonly Value[] {
    const specs = initial.map(({ dtype }, at) => ({ dtype, shape: shapes[at] ?? null }));
    const state = specs.map((spec) => this.fresh("state", spec));
    const turn = this.fresh("turn", { dtype: "int64", shape: [] });
    const holds = this.fresh("holds", { dtype: "bool", shape: [] });
    const body = this.body([turn, holds, ...state], () => {
      const next = step(state).map((value, at) => ({ ...value, shape: specs[at].shape }));
      return [condition(next), ...next];
    });
    return this.node("Loop", [null, condition(initial), ...initial], { body }, specs);
  }

  private plainCast(x: Value, dtype: DType): Value {
    const [result] = this.node("Cast", [x], { to: dataTypeOf(dtype) }, [{ dtype, shape: null }]);
    return { ...result, shape: x.shape };
  }

  private get scope(): Scope {
    return this.scopes[this.scopes.length - 1];
  }
}

const nameOf = ({ name }: Value): string => name;

export const isBody = (attribute: Attribute): attribute is Body =>
  typeof attribute === "object" && "nodes" in attribute;

/** Without the nodes that no output needs. Adds to `used` the names that the rest read. */
export function pruned(body: Body, used: Set<string>, refusals: Set<string>): Body {
  for (const { name } of body.outputs) used.add(name);
  const nodes = body.nodes.toReversed().flatMap((node) => {
    if (!node.outputs.some((name) => used.has(name))) return [];
    for (const name of node.inputs) used.add(name);
    if (node.refusal) refusals.add(node.refusal);
    const entries = Object.entries(node.attributes).map(([name, value]) => [
      name,
      isBody(value) ? pruned(value, used, refusals) : value,
    ]);
    return [{ ...node, attributes: Object.fromEntries(entries) }];
  });
  return { ...body, nodes: nodes.reverse() };
}
