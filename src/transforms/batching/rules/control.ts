/** Rules for the ops that run functions, which are batched in turn. */

import { allAxes } from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { attributed } from "../../../core/status.ts";
import { type Graph, remembered } from "../../../ir/graph.ts";
import { currentScope, type Tensor } from "../../../ops/context.ts";
import { hasDynamicOps, hasOpenResult } from "../../../ops/dynamic.ts";
import {
  any,
  castTo,
  cond,
  cumulativeSum,
  equal,
  logicalAnd,
  logicalNot,
  sum,
  take,
  where,
  whileLoop,
  zeros,
} from "../../../ops/index.ts";
import { partsOf, type Scanning } from "../../scan.ts";
import { graphOf, knownRank, knownShape } from "../../transform.ts";
import {
  aligned,
  type Batch,
  Batched,
  type Call,
  isBatched,
  type Kind,
  type MixedRule,
  measuredError,
  moved,
  unwrapped,
} from "../batch.ts";

type Kinds = readonly Kind[];
type Body = (batch: Batch, args: Tensor[]) => Tensor[];

const kindsOf = (batch: Batch, xs: readonly Tensor[]): Kind[] => xs.map((x) => batch.kindOf(x));

const wrapped = (batch: Batch, xs: readonly Tensor[], kinds: Kinds): Tensor[] =>
  xs.map((x, at) => batch.wrap(x, kinds[at]));

/** For an op on the whole batch. Those of the kind "batched" get an axis if they lack it. */
const as = (batch: Batch, xs: readonly Tensor[], kinds: Kinds): Tensor[] =>
  xs.map((x, at) => (kinds[at] === "batched" ? batch.whole(x) : unwrapped(x)));

const joined = (a: Kinds, b: Kinds): Kind[] =>
  a.map((kind, at) => (kind === "shared" || b[at] === "batched" ? (b[at] ?? kind) : kind));

const allBatched = (items: readonly unknown[]): Kind[] => items.map(() => "batched");

/** A function of the whole batch, and the kinds of its results, which are at least `least`. */
function traced(
  outer: Batch,
  examples: readonly TensorSpec[],
  kinds: Kinds,
  least: Kinds,
  body: Body,
): [Graph, Kind[]] {
  const parameters = examples.map(({ dtype, shape }, at) => ({
    dtype,
    shape: shape && kinds[at] === "batched" ? [outer.size, ...shape] : shape,
  }));
  let found: Kind[] = [];
  const graph = graphOf(parameters, (given) => {
    const args = given.map((x, at) => (kinds[at] === "batched" ? new Batched(x) : x));
    const batch = outer.within(currentScope().context, args);
    for (const [at, x] of args.entries()) if (kinds[at] === "stream") batch.wrap(x, "stream");
    const results = body(batch, args);
    found = joined(kindsOf(batch, results), least);
    return as(batch, results, found);
  });
  return [graph, found];
}

const mostRemembered = 16;
const batchedBefore = remembered((_: Graph) => new Map<string, [Graph, Kind[]]>());

/** Rules try a function more than once, which would multiply with each level of nesting. */
function batchedGraph(outer: Batch, graph: Graph, kinds: Kinds, least: Kinds = []) {
  const known = batchedBefore(graph);
  const key = `${outer.size} ${kinds} ${least} ${currentScope().context.defaultFloat}`;
  const found =
    known.get(key) ??
    traced(outer, graph.parameters, kinds, least, (batch, args) => batch.evaluate(graph, args));
  if (known.size >= mostRemembered) known.clear();
  known.set(key, found);
  return found;
}

/** The kinds of a loop's inputs, once all that a turn makes batched is so from the start. */
function settled(kinds: Kinds, carried: number, turn: (kinds: Kinds) => Kinds): Kinds {
  const next = joined(kinds, turn(kinds).slice(0, carried));
  return next.every((kind, at) => kind === kinds[at]) ? kinds : settled(next, carried, turn);
}

/**
 * The examples that are not `chosen` take the values of the first that is. So none computes what
 * its predicate guards against, such as an index out of range or a gradient of NaN.
 */
function onlyChosen(batch: Batch, chosen: Tensor, args: readonly Tensor[]): Tensor[] {
  const first = sum(equal(cumulativeSum(castTo(chosen, "int64")), 0n));
  const rows = where(chosen, batch.numbers(), first);
  return args.map((x) => (isBatched(x) ? new Batched(take(x.whole, rows, { axis: 0 })) : x));
}

/** `fresh` for the chosen examples. A stream moves on for all of them. */
function selected(batch: Batch, chosen: Tensor, fresh: readonly Tensor[], old: readonly Tensor[]) {
  return fresh.map((x, at) => {
    if (batch.kindOf(x) === "stream") return x;
    const mask = aligned(new Batched(chosen), knownRank(x));
    return new Batched(where(mask, unwrapped(x), unwrapped(old[at])));
  });
}

/** Runs a branch if any example takes it. Streams come out in the order in which they went in. */
function branch(
  { outputs, batch: outer }: Call,
  graph: Graph,
  chosen: Tensor,
  args: readonly Tensor[],
): Tensor[] {
  const given = [new Batched(chosen), ...args];
  const [examples, kinds] = [[given[0], ...graph.parameters], kindsOf(outer, given)];
  const [if_true, results] = traced(outer, examples, kinds, [], (batch, [mask, ...rest]) =>
    batch.evaluate(graph, onlyChosen(batch, unwrapped(mask), rest)),
  );
  const [if_false] = traced(outer, examples, kinds, results, (batch, rest) => {
    const streams = rest.filter((x) => batch.kindOf(x) === "stream");
    return outputs.map(
      (y, at) =>
        (results[at] === "stream" && streams.shift()) ||
        zeros({ shape: knownShape(y), dtype: y.dtype }),
    );
  });
  return wrapped(outer, cond(any(chosen), given.map(unwrapped), { if_true, if_false }), results);
}

const selecting: MixedRule = (call) => {
  const {
    inputs: [predicate, ...given],
    attrs,
    batch,
  } = call;
  const holds = unwrapped(predicate);
  const isStream = (x: Tensor) => batch.kindOf(x) === "stream";
  const taken = branch(call, attrs.if_true as Graph, holds, given);
  // The other branch draws on from where this one stopped.
  const streams = taken.filter(isStream);
  const args = given.map((x) => (isStream(x) && streams.shift()) || x);
  const fails = logicalNot(holds);
  return selected(batch, fails, branch(call, attrs.if_false as Graph, fails, args), taken);
};

/** Turns go on while any example is active, and only the active ones change. */
const looping: MixedRule = ({ inputs, outputs, attrs, batch: outer }) => {
  const [condition, body] = [attrs.condition, attrs.body] as Graph[];
  const carried = outputs.length;
  const tested = (batch: Batch, state: Tensor[], fixed: readonly Tensor[]): Tensor[] => {
    const [holds, ...updates] = batch.evaluate(condition, [...state, ...fixed]);
    return [holds, ...state.slice(0, carried - updates.length), ...updates];
  };
  const fixed = inputs.slice(carried);
  const first = tested(outer, inputs.slice(0, carried), fixed);
  const given = [...first, ...fixed];
  const kinds = kindsOf(outer, given).map((kind, at) =>
    at <= carried && kind === "shared" ? "batched" : kind,
  );
  const [turn] = traced(outer, given, kinds, kinds, (batch, [mask, ...args]) => {
    const [active, rest] = [unwrapped(mask), args.slice(carried)];
    const fresh = batch.evaluate(body, onlyChosen(batch, active, args));
    const [holds, ...state] = tested(batch, selected(batch, active, fresh, args), rest);
    return [new Batched(logicalAnd(active, unwrapped(holds))), ...state];
  });
  const anyActive = graphOf(turn.parameters, ([active]) => [any(active)]);
  const results = whileLoop(as(outer, given, kinds), { condition: anyActive, body: turn });
  return wrapped(outer, results, kinds).slice(1);
};

function requireOneSize({ op, inputs, outputs }: Call): void {
  attributed(op, () => {
    if (hasOpenResult({ inputs, outputs })) throw measuredError();
  });
}

export const controlRules: Record<string, MixedRule> = {
  checkpoint({ inputs, attrs, batch, again }) {
    const [graph, kinds] = batchedGraph(batch, attrs.function as Graph, kindsOf(batch, inputs));
    return wrapped(batch, again(inputs.map(unwrapped), { function: graph }), kinds);
  },

  cond(call) {
    const { inputs, attrs, batch, again } = call;
    if (isBatched(inputs[0])) {
      requireOneSize(call);
      return selecting(call);
    }
    const both = (least: Kinds) =>
      [attrs.if_true, attrs.if_false].map((graph) =>
        batchedGraph(batch, graph as Graph, kindsOf(batch, inputs.slice(1)), least),
      );
    const kinds = both([])
      .map(([, found]) => found)
      .reduce(joined);
    const [[if_true], [if_false]] = both(kinds);
    return wrapped(batch, again(inputs.map(unwrapped), { if_true, if_false }), kinds);
  },

  while_loop(call) {
    const { inputs, outputs, attrs, batch, again } = call;
    const [test, turn] = [attrs.condition, attrs.body] as Graph[];
    const kinds = settled(
      kindsOf(batch, inputs),
      outputs.length,
      (given) => batchedGraph(batch, turn, given)[1],
    );
    const [condition, [predicate]] = batchedGraph(batch, test, kinds);
    if (predicate === "batched") {
      requireOneSize(call);
      return looping(call);
    }
    const [body] = batchedGraph(batch, turn, kinds, kinds);
    return wrapped(batch, again(as(batch, inputs, kinds), { condition, body }), kinds);
  },

  scan({ inputs, attrs, batch, again }) {
    const how = attrs as unknown as Scanning;
    const { function: turn, carried } = how;
    const kinds = settled(
      kindsOf(batch, inputs),
      carried,
      (given) => batchedGraph(batch, turn, given)[1],
    );
    const [graph, results] = batchedGraph(batch, turn, kinds, kinds.slice(0, carried));
    const [, sliced] = partsOf(allAxes(inputs.length), how);
    const swapped = (x: Tensor, kind: Kind) => (kind === "batched" ? moved(x, 0, 1) : x);
    const args = as(batch, inputs, kinds).map((x, at) =>
      sliced.includes(at) ? swapped(x, kinds[at]) : x,
    );
    const outputs = again(args, { function: graph });
    return wrapped(
      batch,
      outputs.map((y, at) => (at < carried ? y : swapped(y, results[at]))),
      results,
    );
  },

  /** Each example has its own gradient, even of a source that they share. */
  vjp({ inputs, attrs, batch, again }) {
    const [forward, sources] = [attrs.function as Graph, attrs.sources as number[]];
    if (!hasDynamicOps(forward)) {
      inputs.forEach(knownShape);
      return null;
    }
    const kinds = kindsOf(batch, inputs).map((kind, at) =>
      at >= forward.parameters.length || sources.includes(at) ? "batched" : kind,
    );
    const least = forward.outputs.map((_, at) =>
      (attrs.targets as number[]).includes(at) ? "batched" : "shared",
    );
    const [graph] = batchedGraph(batch, forward, kinds, least);
    return wrapped(
      batch,
      again(as(batch, inputs, kinds), { function: graph }),
      allBatched(sources),
    );
  },

  custom_gradient({ inputs, outputs, attrs, batch, again }) {
    const given = attrs.backward as Graph;
    const [results, sources] = [allBatched(outputs), allBatched(given.outputs)];
    const rest = kindsOf(batch, inputs.slice(results.length + sources.length));
    const [backward] = batchedGraph(batch, given, [...results, ...rest], sources);
    const args = as(batch, inputs, [...results, ...sources, ...rest]);
    return wrapped(batch, again(args, { backward }), results);
  },
};
