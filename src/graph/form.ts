/**
 * A graph's content, with its sizes set apart. Graphs of one form differ only in those, so one plan
 * can serve many of them. Sizes are listed in the order of the ops, with compositions written out.
 */

import { createHash } from "node:crypto";
import { isComplex } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Shape } from "../core/shape.ts";
import { finishAtOnce } from "../core/time-slice.ts";
import type { Attrs, Graph, GraphNode, Signature } from "../ir/graph.ts";
import { type Dim, isNumber } from "../ir/sizes/expression.ts";
import { attrKey } from "../ops/attrs.ts";
import { expansionOf } from "../ops/expansion.ts";
import { findOp } from "../ops/registry.ts";
import { standInFor } from "../ops/signature.ts";

export interface Form {
  readonly digest: string;
  readonly sizes: Float64Array;
  /** How many it has, with calls and compositions written out. */
  readonly ops: number;
}

/** Work that pauses now and then, since a graph may have a million ops. */
type Pausing<T> = Generator<void, T>;

const nodesBetweenPauses = 1024;

/** Past this, products of sizes might not be exact. */
const largestSize = 2 ** 40;

/** The whole number that an attr's value is. A constant counts too, since it may be a count. */
function sizeIn(value: unknown): number | undefined {
  const isConstant = value instanceof HostTensor && value.shape.length === 0;
  const number: unknown = isConstant && !isComplex(value.dtype) ? value.values()[0] : value;
  if (typeof number !== "number" && typeof number !== "bigint") return undefined;
  const size = Number(number);
  const isSize = Number.isInteger(size) && size <= largestSize && size >= (isConstant ? 2 : 0);
  return isSize && !Object.is(size, -0) ? size : undefined;
}

/** The attrs, with each size among them replaced by what `change` gives. */
function mapSizes(
  { op, attrs }: Signature,
  change: (size: number, given: unknown) => unknown,
): Attrs {
  const visit = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(visit);
    const size = sizeIn(value);
    return size === undefined ? value : change(size, value);
  };
  const declared = findOp(op).attrs;
  return Object.fromEntries(
    Object.entries(attrs).map(([name, value]) => [
      name,
      declared[name].holdsSizes ? visit(value) : value,
    ]),
  );
}

/** The attrs of an op that is not composed, with `dims` in place of the sizes that are open. */
export function openAttrs(signature: Signature, dims: readonly Dim[]): Attrs {
  let next = 0;
  return mapSizes(signature, (_, given) => (isNumber(dims[next++]) ? given : dims[next - 1]));
}

const noSizes = new Float64Array();

const forms = new WeakMap<Signature, Form>();

/** `starts` is filled with where each node's sizes begin. */
function* formOfNodes(
  graph: Graph,
  head: string,
  leading: readonly number[],
  starts: number[] = [],
): Pausing<Form> {
  let [ops, count] = [0, leading.length];
  const parts: Float64Array[] = [];
  const [kinds, numbers, hash] = [new Map<string, number>(), [] as number[], createHash("sha256")];
  const numbered = (kind: string) => kinds.get(kind) ?? kinds.set(kind, kinds.size).size - 1;
  for (let at = 0; at < graph.nodes.length; at++) {
    const { signature, inputs, origin } = graph.nodes[at];
    const form = forms.get(signature) ?? (yield* deriveForm(signature));
    // A fault names its line, so that is part of the content.
    numbers.push(numbered(form.digest), origin === undefined ? -1 : numbered(origin));
    ops += form.ops;
    for (const edge of inputs) numbers.push(edge);
    starts.push(count);
    count += parts[parts.push(form.sizes) - 1].length;
    if ((at + 1) % nodesBetweenPauses > 0) continue;
    hash.update(new Int32Array(numbers.splice(0)));
    yield;
  }
  hash.update(new Int32Array(numbers));
  hash.update(JSON.stringify([head, [...kinds.keys()], graph.outputs]));
  const sizes = new Float64Array(count);
  sizes.set(leading);
  for (let at = 0; at < parts.length; at++)
    if (parts[at].length > 0) sizes.set(parts[at], starts[at]);
  return { digest: hash.digest("base64"), sizes, ops };
}

interface Call {
  readonly head: string;
  readonly nodes: readonly GraphNode[];
  readonly starts: readonly number[];
  readonly form: Form;
}

/** By the function. */
const latestCalls = new WeakMap<Graph, Call>();

/** The earlier call's form with other sizes, unless a node that changed has another form. */
function resized(earlier: Call, nodes: readonly GraphNode[]): Form | undefined {
  const sizes = earlier.form.sizes.slice();
  for (let at = 0; at < nodes.length; at++) {
    if (nodes[at] === earlier.nodes[at]) continue;
    const form = formOfOp(nodes[at].signature);
    if (form.digest !== formOfOp(earlier.nodes[at].signature).digest) return undefined;
    sizes.set(form.sizes, earlier.starts[at]);
  }
  return { ...earlier.form, sizes };
}

function* formOfCall(signature: Signature, head: string): Pausing<Form> {
  const [called, body] = [signature.attrs.function as Graph, expansionOf(signature)];
  const [earlier, { nodes }] = [latestCalls.get(called), body];
  const known = earlier?.head === head && resized(earlier, nodes);
  const starts = known ? earlier.starts : [];
  const form = known || (yield* formOfNodes(body, head, [], starts as number[]));
  latestCalls.set(called, { head, nodes, starts, form });
  return form;
}

function formOfPrimitive(signature: Signature, head: string): Form {
  const sizes: number[] = [];
  const attrs = mapSizes(signature, (size) => sizes.push(size) && "size");
  const digest = `${head} ${Object.values(attrs).map(attrKey).join(" ")}`;
  return { digest, sizes: sizes.length > 0 ? Float64Array.from(sizes) : noSizes, ops: 1 };
}

function* deriveForm(signature: Signature): Pausing<Form> {
  const { op, inputs, outputs, defaultFloat } = signature;
  const { lower, claimable, inlined } = findOp(op);
  // A claim reads the attrs as they are, where a composition might make open sizes of them.
  const fixed = claimable ? Object.values(signature.attrs).map(attrKey) : [];
  const head = `${op} ${defaultFloat} ${inputs.length} ${outputs.map(({ dtype }) => dtype)} ${fixed}`;
  const standIn = standInFor(signature);
  let form: Form;
  if (standIn) form = formOfOp(standIn);
  else if (lower) form = formOfPrimitive(signature, head);
  else if (inlined) form = yield* formOfCall(signature, head);
  else form = yield* formOfNodes(expansionOf(signature), head, []);
  forms.set(signature, form);
  return form;
}

const formOfOp = (signature: Signature): Form =>
  forms.get(signature) ?? finishAtOnce(deriveForm(signature));

/** Its sizes begin with the shapes of its parameters. */
export function* formOf(graph: Graph, settings = ""): Pausing<Form> {
  const { parameters } = graph;
  const head = `${settings} ${parameters.map(({ dtype, shape }) => `${dtype}:${shape?.length}`)}`;
  const shapes: number[] = [];
  for (const { shape } of parameters) shapes.push(...(shape as Shape));
  return yield* formOfNodes(graph, head, shapes);
}

/** Hands out the sizes of a form, in its order. */
export class SizeReader {
  private next = 0;

  constructor(private readonly dims: readonly Dim[]) {}

  take(count: number): readonly Dim[] {
    this.next += count;
    return this.dims.slice(this.next - count, this.next);
  }

  /** Those of the next op, unless all are numbers. */
  openFor(signature: Signature): readonly Dim[] | undefined {
    const dims = this.take(formOfOp(signature).sizes.length);
    return dims.every(isNumber) ? undefined : dims;
  }
}
