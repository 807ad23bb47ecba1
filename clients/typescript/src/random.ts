/** Counter-based random numbers, made on the server. A seed gives the same ones in every SDK. */

import { asarray } from "./arrays.ts";
import { run } from "./dispatch.ts";
import { spell } from "./host-arrays.ts";
import { zeros } from "./ops/main.ts";
import { owned, scope } from "./scope.ts";
import { defaultSession } from "./session.ts";
import type { Tensor, TensorLike } from "./tensor.ts";
import { Variable } from "./variable.ts";

export * from "./ops/random.ts";

/** A handle to the variable that the default session draws from. */
function stream(): Variable {
  const session = defaultSession();
  const id = session.channel.reserveIds();
  const variable = Variable.wrap(session, id, { dtype: "uint64", shape: [2] });
  session.channel.post({ command: ["random_state", id], outputs: [variable.state] });
  return variable;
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
  scope(() => void owned(stream()).assign(asarray(state, { dtype: "uint64" })));
}

/** The integers below `x` in random order or, for a tensor, its rows in random order. */
export function permutation(x: TensorLike): Tensor {
  if (typeof x !== "number" && typeof x !== "bigint") return run("random_shuffle", [x]);
  return scope(() => run("random_permutation", [zeros(Number(x), { dtype: "bool" })]));
}
