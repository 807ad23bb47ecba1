/** Counter-based random numbers, made on the server. A seed gives the same ones in every SDK. */

import { asarray } from "./arrays.ts";
import { run } from "./dispatch.ts";
import { spell } from "./host-arrays.ts";
import { zeros } from "./ops/main.ts";
import { optionsOf } from "./options.ts";
import { owned, scope } from "./scope.ts";
import { defaultSession } from "./session.ts";
import type { DType } from "./spec.ts";
import { Tensor, type TensorLike } from "./tensor.ts";

type Shape = number | readonly number[];

/** A handle to the variable that the default session draws from. */
function stream(): Tensor {
  const session = defaultSession();
  const id = session.channel.reserveIds();
  const variable = new Tensor(session, id, { spec: { dtype: "uint64", shape: [2] } });
  session.channel.post({ command: ["random_state", id], outputs: [variable.state] });
  return owned(variable);
}

/** Makes the default session's draws repeatable. Without it, they start from system entropy. */
export function seed(value: number | bigint): void {
  defaultSession().postAssignment(["seed", spell(BigInt.asUintN(64, BigInt(value)))], []);
}

/** The default session's key and counter. */
export function getState(): Promise<BigUint64Array> {
  const variable = stream();
  const read = variable.data();
  variable.dispose();
  return read as Promise<BigUint64Array>;
}

/** Returns to a state that `getState` gave. */
export function setState(state: TensorLike): void {
  scope(() => {
    const given = [stream(), asarray(state, { dtype: "uint64" })];
    const { session } = given[0];
    const command = ["assign", ...given.map((x) => x.idIn(session, "setState"))];
    session.postAssignment(
      command,
      given.map((x) => x.state),
    );
  });
}

/** Floats spread evenly from `low` up to, and not including, `high`; by default, 0 and 1. */
export function uniform(
  shape: Shape = [],
  options?: { low?: TensorLike; high?: TensorLike; dtype?: DType },
): Tensor {
  const { low = 0, high = 1, dtype } = optionsOf("uniform", options, ["low", "high", "dtype"]);
  return run("random_uniform", [low, high], { shape, dtype });
}

/** Normally distributed floats; by default, of mean 0 and standard deviation 1. */
export function normal(
  shape: Shape = [],
  options?: { mean?: TensorLike; stddev?: TensorLike; dtype?: DType },
): Tensor {
  const { mean = 0, stddev = 1, dtype } = optionsOf("normal", options, ["mean", "stddev", "dtype"]);
  return run("random_normal", [mean, stddev], { shape, dtype });
}

/** Integers from `low` up to, and not including, `high`; int64 by default. */
export function integers(
  shape: Shape,
  low: TensorLike,
  high: TensorLike,
  options?: { dtype?: DType },
): Tensor {
  const { dtype } = optionsOf("integers", options, ["dtype"]);
  return run("random_integers", [low, high], { shape, dtype });
}

/** The integers below `x` in random order or, for a tensor, its rows in random order. */
export function permutation(x: TensorLike): Tensor {
  if (typeof x !== "number" && typeof x !== "bigint") return run("random_shuffle", [x]);
  return scope(() => run("random_permutation", [zeros(Number(x), { dtype: "bool" })]));
}

/** For each row of `logits`, an index drawn with the probabilities that `softmax` gives. */
export function categorical(logits: TensorLike): Tensor {
  return run("random_categorical", [logits]);
}
