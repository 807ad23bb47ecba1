/** Sums of products over labelled axes, lowered to matmuls on views. */

import { widened } from "../core/dtype.ts";
import { elementCount, type Shape } from "../core/shape.ts";
import type { KnownSpec } from "../core/spec.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import type { Value } from "./value.ts";
import { denseView, type View } from "./view.ts";

export type Labels = readonly string[];

export interface Labelled {
  readonly value: Value;
  readonly labels: Labels;
}

/** One axis for each label: the diagonal of a repeated one, and none where the size of 1 broadcasts. */
function distinctAxes({ shape, strides, offset }: View, labels: Labels) {
  const kept = [...new Set(labels.filter((_, axis) => shape[axis] !== 1))];
  const strideOf = (label: string) =>
    strides.reduce((total, stride, axis) => (labels[axis] === label ? total + stride : total), 0);
  const sizes = kept.map((label) => shape[labels.indexOf(label)]);
  return { labels: kept, view: { shape: sizes, strides: kept.map(strideOf), offset } };
}

const sizesOf = ({ value, labels }: Labelled, wanted: Labels): Shape =>
  wanted.map((label) => value.shape[labels.indexOf(label)] ?? 1);

/** Each group of labels becomes one axis. */
function grouped(term: Labelled, groups: readonly Labels[]): Value {
  const order = groups.flat().map((label) => term.labels.indexOf(label));
  const sizes = groups.map((group) => elementCount(sizesOf(term, group)));
  return term.value.permute(order.filter((axis) => axis >= 0)).reshape(sizes);
}

const apart = (labels: Labels): Labels[] => labels.map((label) => [label]);

function summedTo(p: PrimitiveBuilder, term: Labelled, needed: Labels): Labelled {
  const labels = term.labels.filter((label) => needed.includes(label));
  const axes = term.labels.flatMap((label, axis) => (needed.includes(label) ? [] : [axis]));
  return { labels, value: p.reduce("add", term.value, axes).reshape(sizesOf(term, labels)) };
}

function contractPair(p: PrimitiveBuilder, a: Labelled, b: Labelled, needed: Labels): Labelled {
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const batch = shared.filter((label) => needed.includes(label));
  const inner = shared.filter((label) => !needed.includes(label));
  const [rows, columns] = [a, b].map(({ labels }) => labels.filter((l) => !shared.includes(l)));
  const product = p.matmul(
    grouped(a, [...apart(batch), rows, inner]),
    grouped(b, [...apart(batch), inner, columns]),
  );
  const shape = [...sizesOf(a, [...batch, ...rows]), ...sizesOf(b, columns)];
  return { labels: [...batch, ...rows, ...columns], value: product.reshape(shape) };
}

/** The pair whose product frees the most memory, and the labels that outlive it. */
function cheapestPair(terms: readonly Labelled[], output: Labels) {
  const uses = new Map<string, number>();
  for (const label of [output, ...terms.map(({ labels }) => labels)].flat()) {
    uses.set(label, (uses.get(label) ?? 0) + 1);
  }
  const pairs = terms.flatMap((a, i) =>
    terms.slice(i + 1).map((b) => {
      const isDone = (label: string) => b.labels.includes(label) && uses.get(label) === 2;
      const left = a.labels.filter((label) => !isDone(label));
      const right = b.labels.filter((label) => !a.labels.includes(label));
      const count = elementCount([...sizesOf(a, left), ...sizesOf(b, right)]);
      return { a, b, needed: [...left, ...right], growth: count - a.value.count - b.value.count };
    }),
  );
  return pairs.reduce((best, pair) => (pair.growth < best.growth ? pair : best));
}

/**
 * The product of `operands`, summed over the labels that `output` lacks or has size 1 for. It
 * repeats along a label that only `output` has, and is zero off the diagonal of a repeated one.
 */
export function contract(
  p: PrimitiveBuilder,
  operands: readonly Labelled[],
  output: Labels,
  spec: KnownSpec,
): Value {
  const target = distinctAxes(denseView(spec.shape), output);
  const given = operands.map(({ value, labels }): Labelled => {
    const distinct = distinctAxes(value.view, labels);
    return {
      labels: distinct.labels,
      value: value.through(distinct.view).cast(widened(spec.dtype)),
    };
  });
  let terms = given.map((term) => {
    const elsewhere = given.flatMap((other) => (other === term ? [] : other.labels));
    return summedTo(p, term, [...target.labels, ...elsewhere]);
  });
  while (terms.length > 1) {
    const { a, b, needed } = cheapestPair(terms, target.labels);
    terms = [contractPair(p, a, b, needed), ...terms.filter((term) => term !== a && term !== b)];
  }
  const value = grouped(terms[0], apart(target.labels)).broadcastTo(target.view.shape);
  if (value.count === elementCount(spec.shape)) return value.reshape(spec.shape);
  return p.assemble(spec, [{ value, place: target.view }]);
}
