/** Variables: the only mutable state. */

import { asarray } from "./arrays.ts";
import { run, sessionOf } from "./dispatch.ts";
import { callSite, premature } from "./errors.ts";
import type { ArrayOptions } from "./host-arrays.ts";
import { optionsOf } from "./options.ts";
import { owned, scope } from "./scope.ts";
import type { Session } from "./session.ts";
import { isScalar, type Spec } from "./spec.ts";
import { Tensor, type TensorLike } from "./tensor.ts";
import { upload } from "./upload.ts";

function snapshot(tensor: Tensor, options: ArrayOptions): Tensor {
  if (options.dtype || options.shape) return asarray(tensor, options);
  const copy = run("identity", [tensor]);
  copy.state.spec ??= tensor.state.spec;
  return copy;
}

/**
 * A tensor that can be assigned, keeping its dtype and shape. Tapes watch float variables by
 * themselves. No scope frees one.
 */
export class Variable extends Tensor {
  constructor(initial: TensorLike, options: ArrayOptions = {}) {
    optionsOf("Variable", options, ["dtype", "shape"]);
    const session = sessionOf([initial]);
    if (session.traces.length > 0)
      throw premature("a Variable cannot be made while tracing; make it outside the function");
    const value =
      initial instanceof Tensor ? snapshot(initial, options) : upload(session, initial, options);
    const id = session.channel.reserveIds();
    const command = ["variable", id, value.idIn(session, "Variable")];
    const { state } = value;
    session.channel.post({ command, site: callSite(), inputs: [state], outputs: [state] });
    value.dispose();
    super(session, id, state);
  }

  /** @internal For a variable that the server makes. */
  static wrap(session: Session, id: number, spec: Spec): Variable {
    return Reflect.construct(Tensor, [session, id, { spec }], Variable) as Variable;
  }

  /** The current value, which later assignments do not change. */
  readValue(): Tensor {
    return run("identity", [this]);
  }

  /** Takes a tensor of the same dtype and shape, an array of that shape, or a scalar to fill it. */
  assign(value: TensorLike): this {
    const { session } = this;
    scope(() => {
      const tensor = this.tensorFor(value);
      session.postAssignment(
        ["assign", this.idIn(session, "assign"), tensor.idIn(session, "assign")],
        [this.state, tensor.state],
      );
    });
    return this;
  }

  assignAdd(delta: TensorLike): this {
    return scope(() => this.assign(run("add", [this, delta])));
  }

  assignSub(delta: TensorLike): this {
    return scope(() => this.assign(run("subtract", [this, delta])));
  }

  private tensorFor(value: TensorLike): Tensor {
    if (value instanceof Variable) return value.readValue();
    if (value instanceof Tensor) return value;
    if (isScalar(value)) return run("full_like", [this, value]);
    return owned(upload(this.session, value, { dtype: this.state.spec?.dtype }));
  }
}
