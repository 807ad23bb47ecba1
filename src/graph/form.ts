/**
 * A graph's content, with its sizes set apart. Graphs of one form differ only in those, so one plan
 * can serve many of them. Sizes are listed in the order of the ops, with compositions written out.
 */

import { createHash } from "node:crypto";
import { isComplex } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Shape } from "../core/shape.ts";
import type { Attrs, Graph, GraphNode, Signature } from "../ir/graph.ts";
import { type Dim, isNumber } from "../ir/sizes/expression.ts";
import { attrKey } from "../ops/attrs.ts";
import { expansionOf } from "../ops/expansion.ts";
import { findOp } from "../ops/registry.ts";

export interface Form<Sizes = Float64Array> {
  readonly digest: string;
  readonly sizes: Sizes;
  /** How many it has, with calls and compositions written out. */
  readonly ops: number;
}

type OpForm = Form<readonly number[]>;

const digestOf = (text: string): string => createHash("sha256").update(text).digest("base64");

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

/** `starts` is filled with where each node's sizes begin. */
function formOfNodes(graph: Graph, head: string, sizes: number[], starts?: number[]): OpForm {
  let ops = 0;
  const [kinds, numbers] = [new Map<string, number>(), [] as number[]];
  const numbered = (kind: string) => kinds.get(kind) ?? kinds.set(kind, kinds.size).size - 1;
  for (const { signature, inputs, origin } of graph.nodes) {
    const form = formOfOp(signature);
    // A fault names its line, so that is part of the content.
    numbers.push(numbered(form.digest), origin === undefined ? -1 : numbered(origin));
    ops += form.ops;
    for (const edge of inputs) numbers.push(edge);
    starts?.push(sizes.length);
    for (const size of form.sizes) sizes.push(size);
  }
  const structure = Buffer.from(new Int32Array(numbers).buffer).toString("latin1");
  return {
    digest: digestOf(JSON.stringify([head, [...kinds.keys()], graph.outputs]) + structure),
    sizes,
    ops,
  };
}

interface Call {
  readonly head: string;
  readonly nodes: readonly GraphNode[];
  readonly starts: readonly number[];
  readonly form: OpForm;
}

/** By the function. */
const latestCalls = new WeakMap<Graph, Call>();

/** The earlier call's form with other sizes, unless a node that changed has another form. */
function resized(earlier: Call, nodes: readonly GraphNode[]): OpForm | undefined {
  const sizes = earlier.form.sizes.slice();
  for (let at = 0; at < nodes.length; at++) {
    if (nodes[at] === earlier.nodes[at]) continue;
    const form = formOfOp(nodes[at].signature);
    if (form.digest !== formOfOp(earlier.nodes[at].signature).digest) return undefined;
    for (let size = 0; size < form.sizes.length; size++)
      sizes[earlier.starts[at] + size] = form.sizes[size];
  }
  return { ...earlier.form, sizes };
}

function formOfCall(signature: Signature, head: string): OpForm {
  const [called, body] = [signature.attrs.function as Graph, expansionOf(signature)];
  const [earlier, { nodes }] = [latestCalls.get(called), body];
  const known = earlier?.head === head && resized(earlier, nodes);
  const starts = known ? earlier.starts : [];
  const form = known || formOfNodes(body, head, [], starts as number[]);
  latestCalls.set(called, { head, nodes, starts, form });
  return form;
}

const forms = new WeakMap<Signature, OpForm>();

function deriveForm(signature: Signature): OpForm {
  const { op, inputs, outputs, defaultFloat } = signature;
  const head = `${op} ${defaultFloat} ${inputs.length} ${outputs.map(({ dtype }) => dtype)}`;
  const { lower, claimable, inlined } = findOp(op);
  if (inlined) return formOfCall(signature, head);
  // A claim reads the attrs as they are, where a composition might make open sizes of them.
  const fixed = claimable ? Object.values(signature.attrs).map(attrKey) : [];
  if (!lower) return formOfNodes(expansionOf(signature), `${head} ${fixed}`, []);
  const sizes: number[] = [];
  const attrs = mapSizes(signature, (size) => sizes.push(size) && "size");
  return { digest: `${head} ${Object.values(attrs).map(attrKey).join(" ")}`, sizes, ops: 1 };
}

export function formOfOp(signature: Signature): OpForm {
  const form = forms.get(signature) ?? deriveForm(signature);
  forms.set(signature, form);
  return form;
}

/** Its sizes begin with the shapes of its parameters. */
export function formOf(graph: Graph, settings = ""): Form {
  const { parameters } = graph;
  const head = `${settings} ${parameters.map(({ dtype, shape }) => `${dtype}:${shape?.length}`)}`;
  const shapes = parameters.flatMap(({ shape }) => shape as Shape);
  const form = formOfNodes(graph, head, shapes);
  return { ...form, sizes: new Float64Array(form.sizes) };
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
