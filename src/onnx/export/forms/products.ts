/** Matrix products, Einstein sums and determinants. */

import { allAxes } from "../../../core/shape.ts";
import { labelAxes } from "../../../ops/table/linalg/einsum.ts";
import type { Builder, Value } from "../builder.ts";
import { type Args, type Forms, working } from "../form.ts";
import { NoForm } from "../kernels.ts";
import { along, squeeze, unsqueeze } from "../movement.ts";
import { iota, rankOf, shapeOf, sizeOf } from "../sizes.ts";
import { sumLike } from "./reductions.ts";

type Labels = readonly string[];
type Sum = Args<{ operands: Value[]; equation: string }>;

const letters = "abcdefghijklmnopqrstuvwxyz";

/** Every axis is spelled out, since ONNX's ellipsis does not broadcast between ranks. */
function einsum(g: Builder, given: Value[], written: readonly Labels[], output: Labels): Value {
  const labels = [...new Set(written.flat())];
  // Shape inference takes a label's size from its first axis, so those that broadcast are dropped.
  const wide = written.flatMap((term, at) =>
    term.filter((_, axis) => given[at].shape?.[axis] !== 1),
  );
  const dropped = written.map((term, at) =>
    allAxes(term.length).filter(
      (axis) => given[at].shape?.[axis] === 1 && wide.includes(term[axis]),
    ),
  );
  const operands = given.map((x, at) => squeeze(g, x, dropped[at]));
  const inputs = written.map((term, at) => term.filter((_, axis) => !dropped[at].includes(axis)));
  if (labels.length > letters.length) throw new NoForm(`with over ${letters.length} labels`);
  const spelled = (term: Labels) => term.map((label) => letters[labels.indexOf(label)]).join("");
  const terms = allAxes(inputs.length).filter((at) => inputs[at].length > 0);
  const factors = operands.filter((_, at) => !terms.includes(at));
  if (terms.length > 0) {
    const equation = `${terms.map((at) => spelled(inputs[at]))}->${spelled(output)}`;
    const tensors = terms.map((at) => operands[at]);
    factors.push(g.op("Einsum", tensors, { equation }));
  }
  return factors.reduce((a, b) => g.op("Mul", [a, b]));
}

function einsumPartial(g: Builder, args: Sum & { weights: Value; index: number }): Value {
  const { index, weights, operands, dtype } = args;
  const { inputs, output } = labelAxes(args.equation, operands);
  const [own, like, others] = [inputs[index], operands[index], inputs.with(index, output ?? [])];
  const isMade = own.map((label, at) => own.indexOf(label) === at && others.flat().includes(label));
  const terms = operands.with(index, weights).map((x) => working(g, x, dtype));
  const made = einsum(
    g,
    terms,
    others,
    own.filter((_, at) => isMade[at]),
  );
  const missing = allAxes(own.length).filter((at) => !isMade[at]);
  const spread = g.op("Expand", [unsqueeze(g, made, missing), shapeOf(g, like)]);
  const places = (axis: number) => along(g, iota(g, sizeOf(g, like, axis)), axis, own.length);
  // A label that the operand repeats reads only a diagonal.
  return own.reduce(
    (y, label, at) =>
      own.indexOf(label) === at
        ? y
        : g.where(g.op("Equal", [places(at), places(own.indexOf(label))]), y, 0),
    sumLike(g, { ...spread, shape: own.map(() => null) }, like),
  );
}

export const products: Forms = {
  matmul(g, { x1, x2, dtype }: Args) {
    // ONNX Runtime mishandles a vector beside an empty matrix.
    const [row, column] = [rankOf(x1) === 1 ? [-2] : [], rankOf(x2) === 1 ? [-1] : []];
    const [a, b] = [unsqueeze(g, g.cast(x1, dtype), row), unsqueeze(g, g.cast(x2, dtype), column)];
    return squeeze(g, g.op("MatMul", [a, b]), [...row, ...column]);
  },
  einsum(g, { operands, equation, dtype }: Sum) {
    const { inputs, output } = labelAxes(equation, operands);
    const terms = operands.map((x) => working(g, x, dtype));
    return einsum(g, terms, inputs, output ?? []);
  },
  einsum_partial: einsumPartial,
  det: (g, { x, dtype }: Args) => g.op("Det", [working(g, x, dtype)]),
};
