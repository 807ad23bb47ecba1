/** Tells the ops that no fixed plan can run, looking inside the functions that they call. */

import { isKnown } from "../core/shape.ts";
import { type Graph, graphsOf, remembered, type Signature } from "../ir/graph.ts";
import { expansionOf } from "./expansion.ts";
import { findOp, needsMeasuring } from "./registry.ts";

export function isDynamic(signature: Signature): boolean {
  const op = findOp(signature.op);
  if (op.hasEffects || needsMeasuring(op, signature.attrs)) return true;
  return op.interpret !== undefined && (!op.compose || graphsOf(signature).some(hasDynamicOps));
}

export const hasDynamicOps = remembered((graph: Graph): boolean =>
  graph.nodes.some(({ signature }) => isDynamic(signature)),
);

/** Whether a size of its outputs depends on values, though those of its inputs do not. */
export const hasOpenResult = ({
  inputs,
  outputs,
}: Pick<Signature, "inputs" | "outputs">): boolean =>
  outputs.some(({ shape }) => !isKnown(shape)) && inputs.every(({ shape }) => isKnown(shape));

/** Whether the op is or calls one with such a result, and so cannot be taken apart before it runs. */
export const isMeasured = remembered(
  (signature: Signature): boolean =>
    isDynamic(signature) &&
    (needsMeasuring(findOp(signature.op), signature.attrs) ||
      hasOpenResult(signature) ||
      (findOp(signature.op).inlined &&
        expansionOf(signature).nodes.some((node) => isMeasured(node.signature)))),
);

const sizeOfGraph = remembered((graph: Graph): number =>
  graph.nodes.reduce((sum, node) => sum + inlinedSize(node.signature), 0),
);

/** How many ops it stands for. */
export function inlinedSize({ op, attrs }: Signature): number {
  return findOp(op).inlined ? 1 + sizeOfGraph(attrs.function as Graph) : 1;
}

const effectsInGraph = remembered((graph: Graph): readonly Signature[] => [
  ...new Set(graph.nodes.flatMap((node) => effectsIn(node.signature))),
]);

/** The op itself, or those in its functions, that have effects. */
export function effectsIn(signature: Signature): readonly Signature[] {
  return findOp(signature.op).hasEffects
    ? [signature]
    : graphsOf(signature).flatMap(effectsInGraph);
}
