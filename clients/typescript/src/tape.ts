/** Gradients. The tape itself lives on the server. */

import type { Entry, WaitOptions } from "./channel.ts";
import { sessionOf } from "./dispatch.ts";
import { callSite, invalid, premature } from "./errors.ts";
import { Handle } from "./handle.ts";
import { leavesOf, mapLeaves } from "./nest.ts";
import { resuming, scopeFor } from "./scope.ts";
import { defaultSession } from "./session.ts";
import { Tensor, type TensorState } from "./tensor.ts";
import { Variable } from "./variable.ts";

/** A tensor, or arrays and plain objects of them. */
export type Nest = Tensor | readonly Nest[] | { readonly [name: string]: Nest };

/** The nest `S`, with a `Leaf` for each tensor. */
export type Like<S, Leaf> = S extends Tensor ? Leaf : { [K in keyof S]: Like<S[K], Leaf> };

export interface GradientOptions extends WaitOptions {
  /** A weight for each target; ones by default. */
  readonly outputGradients?: Nest;
}

function tensorsOf(nest: object, action: string): Tensor[] {
  const leaves = leavesOf(nest);
  if (leaves.every((leaf) => leaf instanceof Tensor)) return leaves;
  throw invalid(`${action}: needs tensors; use asarray`);
}

function nestLike(sources: object, leaves: readonly (Tensor | null)[]): unknown {
  let next = 0;
  return mapLeaves(sources, () => leaves[next++]);
}

/** Records the ops that depend on watched tensors and on float variables. */
export class GradientTape extends Handle {
  /** A persistent tape allows more than one call of `gradient`. */
  constructor({ persistent = false, session = defaultSession() } = {}) {
    super(session, session.channel.reserveIds());
    this.post("tape", { persistent });
    scopeFor()?.add(this);
  }

  watch(tensors: object): void {
    this.post("watch", ...this.ids(tensorsOf(tensors, "watch"), "watch"));
  }

  /** Records the ops of `body`, which cannot be async: other tasks' ops would be recorded too. */
  record<T>(body: () => T): T {
    this.post("enter");
    try {
      const result = body();
      if (!(result instanceof Promise)) return result;
      throw invalid("record: the function cannot be async; call record again after each await");
    } finally {
      this.post("exit");
    }
  }

  /** The gradient of the sum of `target` at each source, or null if it does not depend on it. */
  gradient<const S extends object>(
    target: Nest,
    sources: S,
    options: GradientOptions = {},
  ): Promise<Like<S, Tensor | null>> {
    const { channel, traces } = this.session;
    if (traces.length > 0)
      throw premature("gradient: must be awaited, so while tracing use valueAndGrad");
    const [gradients, found] = this.backward(target, sources, "none", options, (entry) =>
      channel.ask<(true | string)[]>(entry, options),
    );
    return resuming(
      found.then(
        (connected) =>
          nestLike(
            sources,
            gradients.map((gradient, at) => (connected[at] === true ? gradient : null)),
          ) as Like<S, Tensor | null>,
      ),
    );
  }

  /** @internal Gives the gradients, and what `send` gave. */
  backward<T>(
    target: Nest,
    sources: object,
    unconnected: "none" | "zero",
    { outputGradients }: GradientOptions,
    send: (entry: Entry) => T,
  ): [Tensor[], T] {
    const { session } = this;
    const leaves = tensorsOf(sources, "gradient");
    const targets = tensorsOf(target, "gradient");
    const seeds = outputGradients ? tensorsOf(outputGradients, "gradient") : [];
    const ids = (tensors: Tensor[]) => this.ids(tensors, "gradient");
    const first = session.channel.reserveIds(leaves.length);
    const options = { unconnected, output_gradients: outputGradients ? ids(seeds) : null };
    const states = leaves.map(({ state }): TensorState => ({ spec: state.spec }));
    const tape = this.idIn(session, "gradient");
    const sent = send({
      command: ["gradient", first, tape, ids(targets), ids(leaves), options],
      site: callSite(),
      inputs: [...targets, ...leaves, ...seeds].map(({ state }) => state),
      outputs: states,
      onValue() {
        for (const [at, state] of states.entries()) state.spec = leaves[at].state.spec;
      },
    });
    const gradients = states.map((state, at) => new Tensor(session, first + at, state));
    const owner = scopeFor([this, ...targets]);
    for (const gradient of gradients) owner?.add(gradient);
    return [gradients, sent];
  }

  private ids(tensors: readonly Tensor[], action: string): number[] {
    return tensors.map((tensor) => tensor.idIn(this.session, action));
  }

  private post(name: string, ...args: unknown[]): void {
    const command = [name, this.idIn(this.session, name), ...args];
    this.session.channel.post({ command, site: callSite() });
  }
}

/**
 * Runs `f`, and gives its result with the gradient of its sum at each source. A source that it does
 * not depend on gets zeros, so nothing is awaited, and this works inside a traced function.
 */
export function valueAndGrad<const S extends object>(
  f: (sources: S) => Tensor,
  sources: S,
): [value: Tensor, gradients: Like<S, Tensor>] {
  const session = sessionOf(leavesOf(sources));
  const tape = new GradientTape({ session });
  try {
    tape.watch(sources);
    const value = tape.record(() => {
      const result = f(sources);
      return result instanceof Variable ? result.readValue() : result;
    });
    const [gradients] = tape.backward(value, sources, "zero", {}, (entry) =>
      session.channel.post(entry),
    );
    return [value, nestLike(sources, gradients) as Like<S, Tensor>];
  } finally {
    tape.dispose();
  }
}
