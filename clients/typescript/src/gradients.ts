/** Functions that give or change the gradients of other functions. */

import { run, runMany, sessionOf } from "./dispatch.ts";
import { callSite, invalid } from "./errors.ts";
import { Handle } from "./handle.ts";
import { leavesLike, leavesOf, nestLike } from "./nest.ts";
import { owned, scope } from "./scope.ts";
import { GradientTape } from "./tape.ts";
import { type Like, type Nest, Tensor, type TensorState, tensorsOf } from "./tensor.ts";
import { requireSync, Trace } from "./trace.ts";

const copies = (nest: object, action: string, op = "identity"): Tensor[] =>
  tensorsOf(nest, action).map((tensor) => run(op, [tensor]));

/**
 * Makes a function that gives `f`'s result, and the gradient of its sum at the first argument, which
 * may be a nest. If `f` returns an array, its first entry is differentiated.
 */
export function valueAndGrad<
  S extends object,
  Rest extends unknown[],
  Result extends Tensor | readonly [Tensor, ...unknown[]],
>(
  f: (sources: S, ...rest: Rest) => Result,
): (sources: S, ...rest: Rest) => [value: Result, gradients: Like<S, Tensor>] {
  return (given, ...rest) =>
    scope(() => {
      // Copies, so that a tensor that is passed twice, or that `f` closes over, counts once.
      const [originals, leaves] = [leavesOf(given), copies(given, "grad")];
      const sources = nestLike(given, leaves) as S;
      const tape = new GradientTape({ session: sessionOf(leavesOf(sources)) });
      tape.watch(sources);
      const [result, target] = tape.record(() => {
        // A nest of its own, which it may change.
        const result = f(nestLike(sources, leaves) as S, ...rest);
        const value = Array.isArray(result) ? result[0] : result;
        if (value instanceof Tensor) return [result, run("identity", [value])] as const;
        throw invalid("grad: the function must return a tensor, and cannot be async");
      });
      tape.originals = originals;
      return [result, tape.gradient(target, sources, { unconnected: "zero" })];
    });
}

/** As `valueAndGrad`, but the function gives only the gradient. */
export function grad<S extends object, Rest extends unknown[]>(
  f: (sources: S, ...rest: Rest) => Tensor,
): (sources: S, ...rest: Rest) => Like<S, Tensor> {
  const both = valueAndGrad(f);
  return (...args) => scope(() => both(...args)[1]);
}

/** Gives `f(...primals)`, whose tensors must be floats, and its derivative along `tangents`. */
export function jvp<Args extends object[], Result extends object>(
  f: (...args: Args) => Result,
  primals: readonly [...Args],
  tangents: readonly object[],
): [result: Like<Result, Tensor>, derivative: Like<Result, Tensor>] {
  return scope(() => {
    const sources = copies(primals, "jvp");
    const directions = copies(leavesLike(primals, tangents, "jvp: tangents"), "jvp");
    const session = sessionOf(sources);
    const { channel } = session;
    const id = owned(new Handle(session, channel.reserveIds())).idIn(session, "jvp");
    const ids = (tensors: Tensor[]) => tensors.map((x) => x.idIn(session, "jvp"));
    const states = (tensors: Tensor[]) => tensors.map(({ state }) => state);
    const watch = (...pair: Tensor[]) =>
      session.postAssignment(["watch_tangent", id, ...ids(pair)], states(pair));
    channel.post({ command: ["accumulator", id] });
    for (const [at, source] of sources.entries()) watch(source, directions[at]);
    let result: Result;
    let values: Tensor[];
    channel.post({ command: ["enter", id] });
    try {
      result = requireSync(f(...(nestLike(primals, sources) as Args)), "jvp");
      values = copies(result, "jvp");
    } finally {
      channel.post({ command: ["exit", id] });
    }
    // Each then has a tangent, so there is no answer to wait for.
    for (const value of values) watch(value, run("zeros_like", [value]));
    const first = channel.reserveIds(values.length);
    const outputs = values.map((): TensorState => ({}));
    const command = ["tangents", first, id, ids(values)];
    channel.post({ command, site: callSite(), inputs: states(values), outputs });
    const found = outputs.map((state, at) => owned(new Tensor(session, first + at, state)));
    type Nested = Like<Result, Tensor>;
    return [nestLike(result, values) as Nested, nestLike(result, copies(found, "jvp")) as Nested];
  });
}

/**
 * Gives a function a gradient of your own. `f` returns its result and a function, which takes the
 * result's gradient and returns an array with the gradient of each argument. That one is traced.
 */
export function customGradient<Args extends Nest[], Result extends Nest>(
  f: (...args: Args) => readonly [Result, (upstream: Result) => readonly Nest[]],
): (...args: Args) => Result {
  const action = "customGradient";
  return (...args) =>
    scope(() => {
      const sources = copies(args, action, "custom_gradient_argument");
      const [result, backward] = f(...(nestLike(args, sources) as Args));
      const results = copies(result, action);
      const session = sessionOf(results);
      const trace = new Trace(session, action, results, (upstreams) => {
        const given = backward(nestLike(result, upstreams) as Result);
        return tensorsOf(leavesLike(args, given, `${action}: the gradients`), action);
      });
      const attrs = { results: results.length, backward: owned(trace).idIn(session, action) };
      const operands = [...results, ...sources];
      return nestLike(
        result,
        runMany("custom_gradient", operands, attrs, results.length, session, [trace.outcome]),
      ) as Result;
    });
}
