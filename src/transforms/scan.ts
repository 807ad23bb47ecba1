/**
 * A loop over the first axis of some tensors. A short one is unrolled. A long one is interpreted
 * as a row of short ones, which share a plan, and its gradient is another scan.
 */

import { releaseAll } from "../core/counted.ts";
import { isDifferentiable, widened } from "../core/dtype.ts";
import { allAxes, maxRank, requireRank, type Size } from "../core/shape.ts";
import type { TensorSpec } from "../core/spec.ts";
import { invalid } from "../core/status.ts";
import { type Graph, graphsOf, remembered } from "../ir/graph.ts";
import { apply } from "../ops/apply.ts";
import { agreed } from "../ops/arguments.ts";
import * as attr from "../ops/attrs.ts";
import { runIn, type Tensor } from "../ops/context.ts";
import { defineMultiOp } from "../ops/define.ts";
import {
  add,
  call,
  concat,
  resultSpecs,
  shapeOnly,
  slice,
  stack,
  unstack,
  zeros,
  zerosLike,
} from "../ops/index.ts";
import { findOp, type GradientRule, type Interpreter } from "../ops/registry.ts";
import { throughGraph, varying } from "../ops/variation.ts";
import {
  functionAttr,
  graphIfDecided,
  graphOf,
  knownShape,
  runsFunctions,
  unfolded,
} from "./transform.ts";

export interface Scanning {
  readonly function: Graph;
  readonly carried: number;
  readonly sliced: number;
  readonly stacked: number;
  readonly length: number | null;
  readonly reverse: boolean;
}

const mostUnrolledOps = 2048;
const opsInPiece = 512;
/** Pieces are cut and joined in levels, so that no op has a great many inputs. */
const mostPieces = 16;

/** With those of the functions that it runs, so that scans within scans stay within the bound. */
const opsIn = remembered((graph: Graph): number =>
  graph.nodes
    .flatMap(({ signature }) => graphsOf(signature))
    .reduce((sum, inner) => sum + opsIn(inner), graph.nodes.length),
);

/** A turn also slices and stacks. */
const turnsIn = (ops: number, graph: Graph): number =>
  Math.max(1, Math.floor(ops / (opsIn(graph) + 4)));

/** A scan's inputs, or the function's parameters. */
export function partsOf<T>(args: readonly T[], { carried, sliced }: Scanning): [T[], T[], T[]] {
  return [
    args.slice(0, carried),
    args.slice(carried, carried + sliced),
    args.slice(carried + sliced),
  ];
}

function lengthOf(xs: readonly TensorSpec[], length: Size): Size {
  if (xs.length === 0 && length === null) throw invalid("needs tensors to scan over, or a length");
  return xs.reduce((known: Size, { shape }) => {
    requireRank("each tensor to scan over", shape, 1, maxRank);
    const own = shape?.[0] ?? null;
    if (own === null || known === null || own === known) return own ?? known;
    throw invalid(`the tensors to scan over must have one length, got ${known} and ${own}`);
  }, length);
}

const oneOf = ({ dtype, shape }: TensorSpec): TensorSpec => ({
  dtype,
  shape: shape?.slice(1) ?? null,
});

function unrolled(args: readonly Tensor[], length: number, how: Scanning): Tensor[] {
  const { function: graph, carried, reverse } = how;
  let [carry, xs, fixed] = partsOf(args, how);
  const slices = xs.map((x) => unstack(x));
  const rows: Tensor[][] = [];
  for (const turn of reverse ? allAxes(length).reverse() : allAxes(length)) {
    const outputs = call([...carry, ...slices.map((x) => x[turn]), ...fixed], { function: graph });
    [carry, rows[turn]] = [outputs.slice(0, carried), outputs.slice(carried)];
  }
  const ys = graph.outputSpecs().slice(carried);
  return [
    ...carry,
    ...ys.map((y, at) =>
      length > 0
        ? stack(rows.map((row) => row[at]))
        : zeros({ shape: [0, ...knownShape(y)], dtype: y.dtype }),
    ),
  ];
}

/** The variables that the function assigns, and their new values, join what is carried. */
function carryingVariables(args: readonly Tensor[], how: Scanning): Tensor[] {
  const { function: graph, carried, sliced, stacked } = how;
  const assigned = graph.outputs.length - carried - stacked;
  const swapped = <T>(items: readonly T[], first: number, second: number): T[] => [
    ...items.slice(0, carried),
    ...items.slice(carried + first, carried + first + second),
    ...items.slice(carried, carried + first),
    ...items.slice(carried + first + second),
  ];
  const turn = graphOf(swapped(graph.parameters, sliced, assigned), (given) =>
    swapped(call(swapped(given, assigned, sliced), { function: graph }), stacked, assigned),
  );
  const attrs = { ...how, function: turn, carried: carried + assigned };
  return swapped(scan(swapped(args, sliced, assigned), attrs), assigned, stacked);
}

async function interpreted(
  interpreter: Interpreter,
  args: readonly Tensor[],
  how: Scanning,
): Promise<Tensor[]> {
  const { context, origin } = interpreter;
  const [initial, xs, fixed] = partsOf(args, how);
  const length = lengthOf(xs, how.length) as number;
  let step = turnsIn(opsInPiece, how.function);
  if (length <= step) {
    const outputs = await interpreter.call(
      unfolded("scan", args, { ...how }, context.defaultFloat),
      args,
    );
    // Reading runs the queue, so that a piece is one plan and a cancel is noticed.
    const mark = context.scalar(true, "bool");
    try {
      await interpreter.read(mark);
      return outputs.map((output) => output.retain());
    } finally {
      releaseAll([mark, ...outputs]);
    }
  }
  while (step * mostPieces < length) step *= mostPieces;
  const starts = allAxes(Math.ceil(length / step));
  const carry = initial.map((x) => x.retain());
  const pieces: Tensor[][] = starts.map(() => []);
  try {
    for (const at of how.reverse ? starts.toReversed() : starts) {
      const [start, stop] = [at * step, Math.min(length, (at + 1) * step)];
      const range = { axes: [0], starts: [start], stops: [stop], steps: [1] };
      const part = runIn(context, origin, () => xs.map((x) => slice(x, range)));
      const given = [...carry, ...part, ...fixed];
      pieces[at] = await interpreted(interpreter, given, { ...how, length: stop - start }).finally(
        () => releaseAll(part),
      );
      releaseAll(carry.splice(0, Infinity, ...pieces[at].splice(0, how.carried)));
    }
    return runIn(context, origin, () => [
      ...carry,
      ...pieces[0].map((_, at) => concat(pieces.map((piece) => piece[at]))),
    ]);
  } finally {
    releaseAll([...carry, ...pieces.flat()]);
  }
}

/** Runs again to keep each turn's carry, and then goes back through the turns. */
const gradient: GradientRule = ({ signature, inputs, upstreams, wanted }) => {
  const how = signature.attrs as unknown as Scanning;
  const { function: graph, carried, length, reverse } = how;
  const keeping = graphOf(graph.parameters, (given) => [
    ...call(given, { function: graph }).slice(0, carried),
    ...given.slice(0, carried),
  ]);
  const carries = scan(inputs, { ...how, function: keeping, stacked: carried }).slice(carried);

  const [allCarried, allSliced, allFixed] = partsOf(allAxes(inputs.length), how);
  const ofCarry = allCarried.filter((at) => isDifferentiable(inputs[at].dtype));
  const [ofXs, ofFixed] = [allSliced, allFixed].map((all) => all.filter((at) => wanted[at]));
  const ofYs = allAxes(upstreams.length).filter((at) => at >= carried && upstreams[at]);
  const sources = [...ofCarry, ...ofFixed, ...ofXs];
  const totals = [
    ...ofCarry.map((at) => upstreams[at] ?? zerosLike(shapeOnly(inputs[at]))),
    ...ofFixed.map((at) => zerosLike(shapeOnly(inputs[at]), { dtype: widened(inputs[at].dtype) })),
  ];
  const xs = [
    ...ofYs.map((at) => upstreams[at] as Tensor),
    ...carries,
    ...allSliced.map((at) => inputs[at]),
  ];
  const fixed = allFixed.map((at) => inputs[at]);
  const back = graphOf([...totals, ...xs.map(oneOf), ...fixed], (given) => {
    const primalsAt = totals.length + ofYs.length;
    const seeds = [...given.slice(0, ofCarry.length), ...given.slice(totals.length, primalsAt)];
    const attrs = { function: graph, sources, targets: [...ofCarry, ...ofYs] };
    return apply(findOp("vjp"), [...given.slice(primalsAt), ...seeds], attrs).map((part, at) =>
      at >= ofCarry.length && at < totals.length ? add(given[at], part) : part,
    );
  });
  const gradients = scan([...totals, ...xs, ...fixed], {
    function: back,
    carried: totals.length,
    sliced: xs.length,
    stacked: ofXs.length,
    length,
    reverse: !reverse,
  });
  return inputs.map((_, at) => gradients[sources.indexOf(at)] ?? null);
};

export const scan: (args: readonly Tensor[], attrs: Scanning) => Tensor[] = defineMultiOp({
  ...runsFunctions,
  name: "scan",
  doc: "Calls a function for each entry along the first axis of some tensors. It gives the last carry, and then each turn's other results, stacked.",
  attrs: {
    function: functionAttr("Takes the carry and the entries, and gives the next carry and more."),
    carried: attr.size("How many of `args`, at the start, are the first carry."),
    sliced: attr.size("How many of `args`, after those, to scan over."),
    stacked: attr.size("How many results the function has after the carry."),
    length: attr.optional(attr.size("The number of turns, if there is nothing to scan over.")),
    reverse: attr.withDefault(attr.bool("Start from the end."), false),
  },
  infer({ args, defaultFloat, ...how }) {
    const { function: graph, carried, sliced, stacked } = how;
    const [carry, xs, fixed] = partsOf(args, how);
    const assigned = graph.outputs.length - carried - stacked;
    if (assigned < 0 || carried + sliced + assigned > args.length)
      throw invalid("carried, sliced and stacked must count the function's arguments and results");
    const length = lengthOf(xs, how.length);
    const outputs = resultSpecs(graph, [...carry, ...xs.map(oneOf), ...fixed], defaultFloat);
    return [
      ...agreed("next carry", carry, outputs.slice(0, carried)),
      ...outputs
        .slice(carried, carried + stacked)
        .map(({ dtype, shape }) => ({ dtype, shape: shape && [length, ...shape] })),
      ...outputs.slice(carried + stacked),
    ];
  },
  unfold(specs, how, defaultFloat) {
    if (how.function.outputs.length > how.carried + how.stacked)
      return graphOf(specs, (args) => carryingVariables(args, how), defaultFloat);
    const [, xs] = partsOf(specs, how);
    const length = lengthOf(xs, how.length);
    if (length === null || length > turnsIn(mostUnrolledOps, how.function)) return null;
    if (xs.some(({ shape }) => shape?.[0] !== length)) return null;
    return graphIfDecided(specs, defaultFloat, (args) => unrolled(args, length, how));
  },
  interpret: (interpreter, { args, ...how }) => interpreted(interpreter, args, how),
  variation({ attrs }, inputs) {
    const { function: graph, carried } = attrs as unknown as Scanning;
    for (let carry = inputs.slice(0, carried).map((x) => x.variation); ; ) {
      const outputs = throughGraph(graph, [...varying(carry), ...inputs.slice(carried)]);
      const next = carry.map((flags, at) => flags | outputs[at]);
      if (next.every((flags, at) => flags === carry[at]))
        return [...next, ...outputs.slice(carried)];
      carry = next;
    }
  },
  gradient,
});
