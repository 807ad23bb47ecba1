/** Branches and loops that depend on tensors. They run on the server, so nothing is awaited. */

import { exactKey, run, sessionOf } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { leavesLike, nestLike } from "./nest.ts";
import { optionsOf } from "./options.ts";
import { owned, scope } from "./scope.ts";
import type { Spec } from "./spec.ts";
import { type Like, type Tensor, tensorsOf } from "./tensor.ts";
import { requireSync, Trace } from "./trace.ts";

/**
 * `ifTrue()` if the bool scalar `predicate` holds, or else `ifFalse()`. Both are traced, and only the
 * chosen one runs. They must give the same nesting, dtypes and shapes, and may assign variables.
 */
export function cond<Result>(
  predicate: Tensor | boolean,
  ifTrue: () => Result,
  ifFalse: () => Result,
): Result {
  const session = sessionOf([predicate]);
  return scope(() => {
    const taken = owned(new Trace(session, "cond", [], () => ifTrue()));
    const otherwise = owned(
      new Trace(session, "cond", [], () => {
        const result = requireSync(ifFalse(), "cond");
        return nestLike(taken.layout, leavesLike(taken.layout, result, "cond: the false branch"));
      }),
    );
    if (exactKey(taken.layout) !== exactKey(otherwise.layout))
      throw invalid("cond: the branches may differ only in tensors; use asarray on other values");
    return taken.run("cond", [predicate], { ifTrue: taken, ifFalse: otherwise }) as Result;
  });
}

/**
 * Replaces `state` with `body(state)` while `condition(state)` holds, and gives it. Each tensor must
 * keep its dtype and shape, unless `specs` has one for it, with null for the sizes that change.
 */
export function whileLoop<const State extends object>(
  condition: (state: Like<State, Tensor>) => Tensor,
  body: (state: Like<State, Tensor>) => NoInfer<Like<State, Tensor>>,
  state: State,
  options?: { specs?: NoInfer<Like<State, Spec | null>> },
): Like<State, Tensor> {
  type Given = Like<State, Tensor>;
  const { specs } = optionsOf("whileLoop", options, ["specs"]);
  const declared = specs ? (leavesLike(state, specs, "whileLoop: specs") as (Spec | null)[]) : [];
  return scope(() => {
    const values = tensorsOf(state, "whileLoop").map((value) => run("identity", [value]));
    const parameters = values.map((value, at) => declared[at] ?? value);
    const trace = (f: (state: Given) => unknown) =>
      owned(
        new Trace(sessionOf(values), "whileLoop", parameters, (given) =>
          requireSync(f(nestLike(state, given) as Given), "whileLoop"),
        ),
      );
    const test = trace(condition);
    const advance = trace((given) => {
      const next = leavesLike(state, body(given), "whileLoop: the body's result");
      return nestLike(state, tensorsOf(next, "whileLoop"));
    });
    return advance.run("while_loop", values, { condition: test, body: advance }) as Given;
  });
}
