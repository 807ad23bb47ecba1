/** Functions that give or change the gradients of other functions. */

import { run, runMany, sessionOf } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { leavesLike, leavesOf, nestLike } from "./nest.ts";
import { owned, scope } from "./scope.ts";
import { GradientTape } from "./tape.ts";
import { type Like, type Nest, Tensor, tensorsOf } from "./tensor.ts";
import { Trace } from "./trace.ts";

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
