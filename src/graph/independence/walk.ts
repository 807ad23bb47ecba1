/**
 * Shows that a function gives a caller the same results when its inputs are longer along one axis:
 * because they hold other callers' rows, or because they end in padding. That size is "open".
 *
 * The walk follows the axes that grow with it, op by op. A small number stands for it in shapes, but
 * rules learn from formulas which sizes grow, so what they show holds for every size.
 */

import { elementCount } from "../../core/shape.ts";
import type { KnownSpec, TensorSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import type { Attrs, Graph, Signature } from "../../ir/graph.ts";
import { mapAttrs } from "../../ops/attr-text.ts";
import { unknownSize } from "../../ops/attrs.ts";
import { hasDynamicOps } from "../../ops/dynamic.ts";
import { expansionOf } from "../../ops/expansion.ts";
import { findOp, type OpRecord } from "../../ops/registry.ts";
import { prepare } from "../../ops/signature.ts";
import { combined, type Formula } from "../../ops/size-formulas.ts";
import { partsOf } from "../../ops/table/with-sizes.ts";
import { sizesThrough } from "../traced-sizes.ts";
import { evaluated, type Fact, isOpen } from "./facts.ts";
import { ruleOf } from "./rules.ts";

const size = 3;

export interface Argument extends KnownSpec {
  /** The axis that has the open size. What `shape` says of it is ignored. */
  readonly axis?: number;
  /** The value of its padding. */
  readonly padding?: number;
  /** The value of every other element. */
  readonly uniform?: number;
}

/** A size as `factor * open ** degree`. */
type Monomial = readonly [factor: number, degree: number];

function monomialOf(formula: Formula<number>, sources: readonly Fact[]): Monomial | null {
  if (typeof formula === "number") return [formula, 0];
  if ("of" in formula) {
    const { shape, axes, isTainted } = sources[formula.of];
    if (isTainted || !("axis" in formula)) return null;
    const length = shape.at(formula.axis) as number;
    return axes.at(formula.axis) ? [length / size, 1] : [length, 0];
  }
  const [fn, ...operands] = formula;
  const [x, y] = operands.map((operand) => monomialOf(operand, sources));
  if (!x || !y) return null;
  const [[a, m], [b, n]] = [x, y];
  if (fn === "multiply") return [a * b, m + n];
  if (fn === "floor_divide" && m >= n && a % b === 0) return [a / b, m - n];
  if (m === n && (m === 0 || (fn !== "floor_divide" && fn !== "remainder"))) {
    const factor = combined(fn, a, b);
    return typeof factor === "number" ? [factor, m] : null;
  }
  // The open size is at least 1.
  const [growing, [fixed, degree]] = m > n ? [x, y] : [y, x];
  if (degree > 0 || growing[0] <= 0) return null;
  if (fn === "maximum" && fixed <= growing[0]) return growing;
  return fixed === 0 && (fn === "add" || (fn === "subtract" && m > n)) ? growing : null;
}

const mixes = (op: string) => new StatusError("FAILED_PRECONDITION", `${op} may mix them`);

const closed = (spec: TensorSpec): Fact => {
  const { dtype, shape } = spec as KnownSpec;
  return { dtype, shape, axes: shape.map(() => undefined) };
};

/** As a trace would see it, so that a composition cannot read the open size as a number. */
const asTraced = ({ dtype, shape, axes }: Fact): TensorSpec => ({
  dtype,
  shape: shape.map((length, axis) => (axes[axis] ? null : length)),
});

const isMarked = (attrs: Attrs): boolean => Object.values(attrs).flat().includes(unknownSize);

/** An op whose attrs may follow from the open size. */
interface Call {
  readonly op: OpRecord;
  readonly inputs: readonly Fact[];
  readonly attrs: Attrs;
  readonly marked: Attrs;
  /** The values that the marks stand for, or null for one that is no multiple of the open size. */
  readonly marks: readonly (number | null)[];
}

function unwrapped({ attrs }: Signature, args: readonly Fact[]): Call {
  const { op, operands, sources, formulas, attrsWith, sizes } = partsOf(attrs, args);
  const degrees = formulas.map((formula) => monomialOf(formula, sources)?.[1]);
  return {
    op,
    inputs: operands,
    attrs: attrsWith(sizes),
    marked: attrsWith(sizes.map((each, at) => (degrees[at] === 0 ? each : null))),
    marks: degrees.flatMap((degree, at) => (degree === 0 ? [] : [degree === 1 ? sizes[at] : null])),
  };
}

class Walk {
  private readonly timeSlice = new TimeSlice();

  constructor(private readonly isPadded: boolean) {}

  /** In a composition, `mark` is the value of each `unknownSize` among the attrs. */
  async through(graph: Graph, args: readonly Fact[], mark = 0): Promise<Fact[]> {
    const fixesSize = graph.parameters.some(({ shape }, at) =>
      shape?.some((length, axis) => length !== null && args[at].axes[axis]),
    );
    if (fixesSize) throw mixes("call");
    const edges = [...args];
    for (const { signature, inputs } of graph.nodes) {
      await this.timeSlice.yieldIfDue();
      const given = inputs.map((edge) => edges[edge]);
      for (const fact of await this.node(signature, given, mark)) edges.push(fact);
    }
    return graph.outputs.map((edge) => edges[edge]);
  }

  private node(signature: Signature, inputs: readonly Fact[], mark: number): Promise<Fact[]> {
    const [op, marked] = [findOp(signature.op), signature.attrs];
    if (op.inlined) return this.through(marked.function as Graph, inputs);
    if (op.wraps) return this.apply(unwrapped(signature, inputs), signature);
    const marks = isMarked(marked) ? [mark] : [];
    const filled = (value: unknown) => (value === unknownSize ? mark : value);
    const attrs = marks.length > 0 ? mapAttrs(marked, filled) : marked;
    return this.apply({ op, inputs, attrs, marked, marks }, signature);
  }

  private async apply(call: Call, { defaultFloat }: Signature): Promise<Fact[]> {
    const { op, inputs, marks } = call;
    const signature = prepare(op, call.attrs, inputs, defaultFloat);
    const outputs = signature.outputs.map(closed);
    if (op.givesShape && !inputs[0].isTainted) {
      const sizes = asTraced(inputs[0]).shape?.map((length, axis) => length ?? { of: null, axis });
      return [{ ...outputs[0], sizes, isTainted: isOpen(inputs[0]) }];
    }
    const hasOpenInput = inputs.some(isOpen);
    const isTainted = inputs.some((input) => input.isTainted) || marks.includes(null);
    if (!hasOpenInput && marks.length === 0) return fixed(signature, inputs, isTainted);
    const facts = isTainted ? null : await this.follow(call, signature);
    if (facts) return facts;
    if (hasOpenInput) throw mixes(op.name);
    return outputs.map((output) => ({ ...output, isTainted: true }));
  }

  private async follow(call: Call, signature: Signature): Promise<Fact[] | null> {
    const { op, inputs, marks } = call;
    const rule = ruleOf(op, marks.length > 0);
    const traced = () => prepare(op, call.marked, inputs.map(asTraced), signature.defaultFloat);
    if (!rule) {
      if (!op.compose || new Set(marks).size > 1) return null;
      return this.through(expansionOf(traced()), inputs, marks[0] ?? 0);
    }
    const { attrs } = signature;
    const marked = marks.length > 0 ? { ...attrs, ...call.marked } : attrs;
    const facts: Fact[] = [];
    for (const output of signature.outputs as KnownSpec[]) {
      const axes = rule({
        op: op.name,
        inputs,
        attrs,
        marked,
        output,
        size,
        isPadded: this.isPadded,
      });
      if (!axes) return null;
      facts.push({ ...output, axes, uniform: uniformOf(signature, inputs) });
    }
    return facts;
  }
}

function uniformOf({ op, attrs, outputs }: Signature, inputs: readonly Fact[]): Fact["uniform"] {
  const value = findOp(op).staticValue?.(attrs);
  if (typeof value === "number") return value;
  if (value) return elementCount(value.shape) === 1 ? Number(value.values()[0]) : undefined;
  const operands = inputs.map(({ uniform }) => uniform);
  return outputs.length === 1 ? evaluated(op, operands, outputs[0].dtype) : undefined;
}

/** For an op with nothing open. A size that is picked from a shape is tainted only if it grows. */
function fixed(signature: Signature, inputs: readonly Fact[], isTainted: boolean): Fact[] {
  const given = inputs.map(({ sizes }) => sizes);
  const followed = sizesThrough(signature, given);
  return signature.outputs.map((output, at) => ({
    ...closed(output),
    uniform: uniformOf(signature, inputs),
    sizes: followed[at],
    isTainted: isTainted && !followed[at]?.every((each) => typeof each === "number"),
  }));
}

/**
 * For each result, whether it has the open size on `axis`; one that has not is the same at any size.
 * Null if the graph does not show that, or if a result grows in some other way.
 */
async function resultsAlong(
  graph: Graph,
  args: readonly Argument[],
  axis: number,
  isPadded: boolean,
): Promise<boolean[] | null> {
  if (hasDynamicOps(graph)) return null;
  const facts = args.map(({ dtype, shape, axis: open, padding, uniform }) => ({
    dtype,
    shape: shape.map((length, at) => (at === open ? size : length)),
    axes: shape.map((_, at) => (at === open ? { inner: 1, padding } : undefined)),
    uniform,
  }));
  try {
    const results = await new Walk(isPadded).through(graph, facts);
    const isPlain = ({ shape, axes, isTainted }: Fact) =>
      !isTainted && axes.every((open, at) => !open || (at === axis && shape[at] === size));
    return results.every(isPlain) ? results.map(isOpen) : null;
  } catch (error) {
    if (error instanceof StatusError) return null;
    throw error;
  }
}

/** If no row affects another, tells which results have a row for each. */
export const resultsByRow = (graph: Graph, args: readonly Argument[]) =>
  resultsAlong(graph, args, 0, false);

/** If padding at the end of axis 1 changes nothing while values stay finite, tells which results have it. */
export const resultsByPosition = (graph: Graph, args: readonly Argument[]) =>
  resultsAlong(graph, args, 1, true);
