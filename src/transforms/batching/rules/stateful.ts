/** Rules for draws, for variables, and for ops that hand each input on as it is. */

import type { Shape } from "../../../core/shape.ts";
import type { Tensor } from "../../../ops/context.ts";
import {
  aligned,
  assignedError,
  Batched,
  type Call,
  forAll,
  type MixedRule,
  unwrapped,
} from "../batch.ts";

/** Null unless the state is a stream: from any other, examples draw what a loop would give them. */
function drawn({ inputs: [state], batch }: Call, draw: () => Tensor[]): Tensor[] | null {
  if (batch.kindOf(state) !== "stream") return null;
  const [values, next] = draw();
  return [new Batched(values), batch.wrap(next, "stream")];
}

export const statefulRules: Record<string, MixedRule> = {
  ...forAll<MixedRule>("identity_n refuse_unless", ({ inputs, batch, again }) =>
    again(inputs.map(unwrapped)).map((y, at) => batch.wrap(y, batch.kindOf(inputs[at]))),
  ),

  read_assigned() {
    throw assignedError();
  },

  ...forAll<MixedRule>("random_bits random_unit", (call) => {
    const {
      inputs: [state, like],
      batch,
      again,
    } = call;
    return drawn(call, () => again([state, batch.whole(like)]));
  }),

  random_integers(call) {
    const {
      inputs: [state, ...bounds],
      attrs,
      batch,
      again,
    } = call;
    const shape = attrs.shape as Shape;
    return drawn(call, () =>
      again([state, ...bounds.map((x) => aligned(x, shape.length))], {
        shape: [batch.count, ...shape],
      }),
    );
  },
};
