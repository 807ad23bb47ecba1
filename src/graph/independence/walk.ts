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
import { partsOf } from "../../ops/table/with-sizes.ts";
import { sizesThrough } from "../traced-sizes.ts";
import { evaluated, type Fact, isOpen, standIn as size } from "./facts.ts";
import { degreeOf } from "./growth.ts";
import { unstacked, withIndices } from "./indices.ts";
import { isSurelyTrue, ruleOf } from "./rules.ts";

export interface Argument extends KnownSpec {
  /** The axis that has the open size. What `shape` says of it is ignored. */
  readonly axis?: number;
  /** The value of its padding. */
  readonly padding?: number;
  /** The value of every other element. */
  readonly uniform?: number;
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
  /** It is `arange(n, n + 1)`, which is how an importer makes a value of a size. */
  readonly isOneSize?: boolean;
}

function unwrapped({ attrs }: Signature, args: readonly Fact[]): Call {
  const { op, operands, sources, formulas, attrsWith, sizes } = partsOf(attrs, args);
  const degrees = formulas.map((formula) => degreeOf(formula, sources));
  return {
    op,
    isOneSize:
      op.name === "arange" &&
      /"start":"\$0","stop":"\$1","step":1\b/.test(`${attrs.attrs}`) &&
      sizes[1] === Number(sizes[0]) + 1 &&
      degreeOf(["subtract", formulas[1], formulas[0]], sources) === 0,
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
    if (!hasOpenInput && marks.length === 0) {
      const mayIndex = op.compose && !isTainted && outputs[0]?.dtype === "int64";
      return mayIndex
        ? this.through(expansionOf(signature), inputs)
        : fixed(signature, inputs, isTainted);
    }
    const facts = isTainted ? null : await this.follow(call, signature);
    if (facts) return facts;
    if (hasOpenInput) throw mixes(op.name);
    const sizes = call.isOneSize ? [{ of: null, axis: 0 }] : undefined;
    return outputs.map((output) => ({ ...output, isTainted: true, sizes }));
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
    const columns = op.name === "unstack" && unstacked(inputs, attrs);
    if (columns) return columns;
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
      const uniform = uniformOf(signature, inputs);
      const knowsRow = !this.isPadded && tellsRow(op.name, inputs, attrs);
      const fact = withIndices(op.name, inputs, attrs, { ...output, axes, uniform, knowsRow });
      // The sizes that it multiplies by may grow.
      if (op.name === "ravel_index" && isOpen(inputs[0]) && !fact.counting) return null;
      facts.push(fact);
    }
    return facts;
  }
}

/** A row's number is harmless once it has picked that row, which is all that `take` may do on an open axis. */
function tellsRow(op: string, inputs: readonly Fact[], { axis }: Attrs): boolean {
  const picksRow = op === "take" && inputs[0].axes.at((axis as number | null) ?? 0);
  return op === "arange" || inputs.slice(0, picksRow ? 1 : undefined).some((x) => x.knowsRow);
}

function uniformOf({ op, attrs, outputs }: Signature, inputs: readonly Fact[]): Fact["uniform"] {
  if (isSurelyTrue(op, inputs)) return 1;
  if (op === "arange" && outputs[0].shape?.[0] === 1)
    return attrs.stop === null ? 0 : Number(attrs.start);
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
  const { op, attrs, outputs } = signature;
  const uniform = uniformOf(signature, inputs);
  const isZero = op === "multiply" && uniform === 0 && inputs.every((x) => !x.isTainted || x.sizes);
  return outputs.map((output, at) =>
    withIndices(op, inputs, attrs, {
      ...closed(output),
      uniform,
      sizes: isZero ? undefined : followed[at],
      isTainted: isTainted && !isZero && !followed[at]?.every((each) => typeof each === "number"),
    }),
  );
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
    const isPlain = ({ shape, axes, isTainted, knowsRow }: Fact) =>
      !isTainted &&
      !knowsRow &&
      axes.every((open, at) => !open || (at === axis && shape[at] === size));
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
