/** Each session has one random state. It is a variable, so a traced function draws anew each call. */

import { inDeviceScope } from "./device-scope.ts";
import { runMany, sessionOf } from "./dispatch.ts";
import { scope } from "./scope.ts";
import type { Session } from "./session.ts";
import type { Tensor, TensorLike } from "./tensor.ts";
import { stateOf, Variable } from "./variable.ts";

const states = new WeakMap<Session, Variable>();

export function randomState(session: Session): Variable {
  let state = states.get(session);
  if (!state) {
    const [key] = crypto.getRandomValues(new BigUint64Array(1));
    const options = { dtype: "uint64", [stateOf]: session } as const;
    // On the device of a scope, it would pull every later draw there.
    state = inDeviceScope(undefined, () => new Variable(BigUint64Array.of(key, 0n), options));
    states.set(session, state);
  }
  return state;
}

export function draw(op: string, inputs: readonly TensorLike[], attrs: object = {}): Tensor {
  const state = randomState(sessionOf(inputs));
  return scope(() => {
    const [values, advanced] = runMany(op, [state, ...inputs], attrs, 2);
    state.assign(advanced);
    return values;
  });
}
