/** Einstein summation: its notation, its shape rule and its gradient. */

import { numbers, promote, requireDType } from "../../../core/dtype.ts";
import {
  allAxes,
  formatShape,
  maxRank,
  mergeShapes,
  normalizeAxis,
  type Size,
  sizesAgree,
} from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid, quote } from "../../../core/status.ts";
import { contract, type Labels } from "../../../ir/contraction.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { shapeOnly } from "../arrays/structure.ts";
import { conjugate } from "../elementwise/complex.ts";

const ellipsis = "...";

/** Choosing the order of the products takes time cubic in their number. */
const mostOperands = 64;

interface Equation {
  readonly inputs: readonly Labels[];
  readonly output: Labels;
}

function parseTerm(term: string): Labels {
  if (!/^[a-z]*(\.\.\.[a-z]*)?$/i.test(term)) {
    throw invalid(`a term must be letters and at most one "...", got ${quote(term)}`);
  }
  if (term.length > maxRank + ellipsis.length) {
    throw invalid(`a term can name at most ${maxRank} axes, got ${quote(term)}`);
  }
  return term.match(/\.\.\.|./g) ?? [];
}

function parse(equation: string, count: number): Equation {
  if (count < 1 || count > mostOperands) {
    throw invalid(`needs 1 to ${mostOperands} operands, got ${count}`);
  }
  const [left, ...right] = equation.replace(/\s/g, "").split("->");
  const terms = left.split(",");
  if (terms.length !== count) {
    throw invalid(`${quote(equation)} names ${terms.length} operands, got ${count}`);
  }
  const inputs = terms.map(parseTerm);
  const all = inputs.flat().filter((label) => label !== ellipsis);
  if (right.length === 0) {
    const single = all.filter((label) => all.indexOf(label) === all.lastIndexOf(label));
    return { inputs, output: [ellipsis, ...single.sort()] };
  }
  const output = parseTerm(right.join("->"));
  const stray = output.find(
    (label, at) => label !== ellipsis && (!all.includes(label) || output.indexOf(label) < at),
  );
  if (stray) {
    throw invalid(`the output may name each label of the operands once, got ${quote(stray)}`);
  }
  return { inputs, output };
}

const namedCount = (term: Labels): number => term.filter((label) => label !== ellipsis).length;

/** The axes of an ellipsis are numbered from its right, which is how they broadcast. */
function spelledOut(term: Labels, extra: number): Labels {
  const axes = allAxes(extra).map((axis) => `${axis - extra}`);
  return term.flatMap((label) => (label === ellipsis ? axes : [label]));
}

/** A label for every axis. The output is null if an unknown rank hides how many it has. */
export function labelAxes(equation: string, operands: readonly TensorSpec[]) {
  const { inputs, output } = parse(equation, operands.length);
  const extras = inputs.map((term, index) => {
    const { shape } = operands[index];
    if (shape === null) return term.includes(ellipsis) ? Number.NaN : 0;
    const extra = shape.length - namedCount(term);
    if (extra === 0 || (extra > 0 && term.includes(ellipsis))) return extra;
    throw invalid(`term ${quote(term.join(""))} does not fit shape ${formatShape(shape)}`);
  });
  const most = output.includes(ellipsis) ? Math.max(...extras) : 0;
  if (!output.includes(ellipsis) && extras.some((extra) => extra > 0)) {
    throw invalid(`the output needs a "..." for the axes that the operands' stands for`);
  }
  return {
    inputs: inputs.map((term, index) => spelledOut(term, extras[index] || 0)),
    output: Number.isNaN(most) ? null : spelledOut(output, most),
  };
}

function einsumSpec(equation: string, operands: readonly TensorSpec[]): TensorSpec {
  const { inputs, output } = labelAxes(equation, operands);
  const sizes = new Map<string, Size>();
  inputs.forEach((labels, index) => {
    const shape = operands[index].shape ?? labels.map(() => null);
    labels.forEach((label, axis) => {
      const [size, earlier] = [shape[axis], sizes.has(label) ? (sizes.get(label) as Size) : 1];
      const broadcasts = size === 1 || earlier === 1 || sizesAgree(size, earlier);
      if (!broadcasts || !sizesAgree(size, shape[labels.indexOf(label)])) {
        const name = quote(label.length > 1 ? ellipsis : label);
        const got = operands.map((operand) => formatShape(operand.shape)).join(", ");
        throw invalid(`the sizes of ${name} must agree, got shapes ${got}`);
      }
      if (size !== 1 || !sizes.has(label))
        sizes.set(label, earlier === 1 ? size : (earlier ?? size));
    });
  });
  const dtype = operands.map((operand) => operand.dtype).reduce(promote);
  return {
    dtype: requireDType("the operands", dtype, numbers),
    shape: output?.map((label) => sizes.get(label) as Size) ?? null,
  };
}

const equation = attr.string('The labels of each operand and of the result, as in "ij,jk->ik".');

export const einsum = defineOp({
  name: "einsum",
  namespace: "raw",
  doc: "A sum of products in Einstein's notation, as in NumPy.",
  inputs: ["...operands"],
  attrs: { equation },
  infer: ({ operands, equation }) => einsumSpec(equation, operands),
  lower({ p, operands, equation, output }) {
    const labels = labelAxes(equation, operands);
    const terms = operands.map((value, at) => ({ value, labels: labels.inputs[at] }));
    return contract(p, terms, labels.output as Labels, output);
  },
  gradient: {
    operands: ({ upstream, operands, equation }) =>
      operands.map((_, index) => operandGradient(conjugate(upstream), operands, equation, index)),
  },
});

function operandGradient(
  weights: Tensor,
  operands: readonly Tensor[],
  equation: string,
  index: number,
): Tensor {
  const others = operands.with(index, shapeOnly(operands[index]));
  return conjugate(einsumPartial(weights, others, { equation, index }));
}

const einsumPartial = defineOp({
  name: "einsum_partial",
  namespace: "raw",
  doc: "The derivative of `sum(weights * einsum(operands))` by one operand, which lends only its shape.",
  inputs: ["weights", "...operands"],
  attrs: { equation, index: attr.size("Which operand.") },
  infer({ weights, operands, equation, index }) {
    const { dtype, shape } = einsumSpec(equation, operands);
    mergeShapes(weights.shape, shape);
    return {
      dtype: promote(dtype, weights.dtype),
      shape: operands[normalizeAxis(index, operands.length)].shape,
    };
  },
  lower({ p, weights, operands, equation, index, output }) {
    const labels = labelAxes(equation, operands);
    const terms = operands
      .map((value, at) => ({ value, labels: labels.inputs[at] }))
      .with(index, { value: weights, labels: labels.output as Labels });
    return contract(p, terms, labels.inputs[index], output);
  },
  gradient: {
    weights: ({ upstream, operands, equation, index }): Tensor =>
      conjugate(einsum(operands.with(index, conjugate(upstream)), { equation })),
    operands({ upstream, weights, operands, equation, index }): (Tensor | null)[] {
      const moved = operands.with(index, conjugate(upstream));
      return operands.map((_, at) =>
        at === index ? null : operandGradient(weights, moved, equation, at),
      );
    },
  },
});
