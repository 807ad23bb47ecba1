/**
 * Identities that hold to the bit, for NaN, infinities and both zeros too. That rules out `x * 0`,
 * `x + 0` on floats, and any change to the order of a sum.
 */

import { isComplex, isFloat, isHalf } from "../../core/dtype.ts";
import { sameSpec } from "../../core/spec.ts";
import type { Tensor } from "../../ops/context.ts";
import { reshape } from "../../ops/table/arrays/structure.ts";
import { add, multiply, subtract } from "../../ops/table/elementwise/arithmetic.ts";
import type { Edge, EditableGraph } from "../editable-graph.ts";
import { staticValue } from "../properties.ts";

type Rule = (inputs: readonly Edge[], output: Edge) => Tensor | false | undefined;

/** The one real number that every element is, or NaN. */
function numberIn(edge: Edge): number {
  const value = staticValue(edge);
  return value?.shape.length === 0 && !isComplex(edge.dtype) ? Number(value.values()[0]) : NaN;
}

const operandOf = ({ node }: Edge, op: string): Edge | undefined =>
  node?.op === op ? node.inputs[0] : undefined;

/** 0 + -0 is 0, so only -0 leaves every float as it is. */
const addsNothing = (edge: Edge): boolean =>
  Object.is(numberIn(edge), isFloat(edge.dtype) ? -0 : 0);

function hasExactReciprocal(edge: Edge): boolean {
  const size = Math.abs(numberIn(edge));
  const exponent = Math.round(Math.log2(size));
  return (
    isFloat(edge.dtype) && !isHalf(edge.dtype) && Math.abs(exponent) < 126 && 2 ** exponent === size
  );
}

const passesOn: Rule = ([x]) => x;

const reshapes: Rule = ([x], output) => {
  const source = operandOf(x, "reshape") ?? operandOf(x, "reshape_like") ?? x;
  return sameSpec(source, output)
    ? source
    : source !== x && reshape(source, { shape: output.shape });
};

const rules: Readonly<Record<string, Rule>> = {
  identity: passesOn,
  stop_gradient: passesOn,
  ensure_shape: passesOn,
  positive: passesOn,
  astype: passesOn,
  broadcast_to: passesOn,
  reshape: reshapes,
  reshape_like: reshapes,
  negative: ([x]) => operandOf(x, "negative"),
  multiply: ([a, b]) => (numberIn(b) === 1 ? a : numberIn(a) === 1 && b),
  divide([a, b]) {
    if (numberIn(b) === 1) return a;
    return hasExactReciprocal(b) && multiply(a, 1 / numberIn(b));
  },
  add([a, b]) {
    const negated = operandOf(b, "negative");
    return addsNothing(b) ? a : addsNothing(a) ? b : negated && subtract(a, negated);
  },
  subtract([a, b]) {
    const negated = operandOf(b, "negative");
    return Object.is(numberIn(b), 0) ? a : negated && add(a, negated);
  },
};

export function simplifyAlgebra(graph: EditableGraph): void {
  graph.rewrite(({ op, inputs, outputs: [output] }) => {
    // Promotion would round or wrap on the way.
    if (!Object.hasOwn(rules, op) || inputs.some(({ dtype }) => dtype !== output.dtype)) return;
    const simpler = rules[op](inputs, output);
    return simpler && sameSpec(simpler, output) ? simpler : undefined;
  });
}
