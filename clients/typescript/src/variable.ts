/** Variables: the only mutable state. */

import { run, sessionOf } from "./dispatch.ts";
import { callSite, invalid, premature } from "./errors.ts";
import { scope } from "./scope.ts";
import type { Scalar } from "./spec.ts";
import { Tensor, type TensorLike } from "./tensor.ts";
import { isScalar, upload } from "./upload.ts";

/**
 * A tensor that can be assigned, keeping its dtype and shape. Tapes watch float variables by
 * themselves. No scope frees one.
 */
export class Variable extends Tensor {
  constructor(initial: TensorLike) {
    const session = sessionOf([initial]);
    if (session.traces.length > 0)
      throw premature("a Variable cannot be made while tracing; make it outside the function");
    const value = initial instanceof Tensor ? run("identity", [initial]) : upload(session, initial);
    const id = session.channel.reserveIds();
    const command = ["variable", id, value.idIn(session, "Variable")];
    const { state } = value;
    if (initial instanceof Tensor) state.spec ??= initial.state.spec;
    session.channel.post({ command, site: callSite(), inputs: [state], outputs: [state] });
    value.dispose();
    super(session, id, state);
  }

  /** The current value, which later assignments do not change. */
  readValue(): Tensor {
    return run("identity", [this]);
  }

  /** Takes a tensor of the same dtype and shape, or a scalar to fill the shape with. */
  assign(value: Tensor | Scalar): this {
    const { session } = this;
    const { channel, traces } = session;
    scope(() => {
      let tensor = isScalar(value) ? run("full_like", [this, value]) : value;
      if (!(tensor instanceof Tensor)) throw invalid("assign: needs a tensor; use asarray");
      if (tensor instanceof Variable) tensor = tensor.readValue();
      channel.post({
        command: ["assign", this.idIn(session, "assign"), tensor.idIn(session, "assign")],
        site: callSite(),
        inputs: [this.state, tensor.state],
        // A function that lost an assignment must not be kept.
        outputs: [...traces],
        onError(error) {
          channel.failedStep ??= error;
        },
      });
    });
    return this;
  }

  assignAdd(delta: TensorLike): this {
    return scope(() => this.assign(run("add", [this, delta])));
  }

  assignSub(delta: TensorLike): this {
    return scope(() => this.assign(run("subtract", [this, delta])));
  }
}
