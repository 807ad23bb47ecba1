/** The gradient tape, which itself lives on the server. */

import { callSite, invalid, premature } from "./errors.ts";
import { Handle } from "./handle.ts";
import { leavesLike, nestLike } from "./nest.ts";
import { requireHeld } from "./nn/tree.ts";
import { noteUses, type Uses } from "./nn/uses.ts";
import { optionsOf } from "./options.ts";
import { owned, resuming } from "./scope.ts";
import { defaultSession, type Session } from "./session.ts";
import { type Like, type Nest, Tensor, type TensorState, tensorsOf } from "./tensor.ts";
import { Variable } from "./variable.ts";
import type { Entry, WaitOptions } from "./wire/channel.ts";

export interface GradientOptions extends WaitOptions {
  /** A weight for each target; ones by default. */
  readonly outputGradients?: Nest;
  /** What a source gets if the target does not depend on it: null by default, or zeros. */
  readonly unconnected?: "none" | "zero";
}

/** Records the ops that depend on watched tensors and on float variables. */
export class GradientTape extends Handle {
  /** @internal What the sources are copies of, if they are. */
  originals: readonly unknown[] = [];
  private readonly uses: Uses = new Map();

  /** A persistent tape allows more than one call of `gradient`. */
  constructor(options: { persistent?: boolean; session?: Session } = {}) {
    optionsOf("GradientTape", options, ["persistent", "session"]);
    const { persistent = false, session = defaultSession() } = options;
    super(session, session.channel.reserveIds());
    this.post("tape", { persistent });
    owned(this);
  }

  watch(tensors: object): void {
    this.post("watch", ...this.ids(tensorsOf(tensors, "watch"), "watch"));
  }

  /** Records the ops of `body`, which cannot be async: other tasks' ops would be recorded too. */
  record<T>(body: () => T): T {
    const exit = ["exit", this.idIn(this.session, "record")];
    this.post("enter");
    try {
      const result = noteUses(this.uses, body);
      if (!(result instanceof Promise)) return result;
      throw invalid("record: the function cannot be async; call record again after each await");
    } finally {
      this.session.channel.post({ command: exit });
    }
  }

  /** The gradient of the sum of `target` at each source. Nothing is awaited, so it can be traced. */
  gradient<const S extends object>(
    target: Nest,
    sources: S,
    options: GradientOptions & { unconnected: "zero" },
  ): Like<S, Tensor>;
  /** The gradient of the sum of `target` at each source, or null if it does not depend on it. */
  gradient<const S extends object>(
    target: Nest,
    sources: S,
    options?: GradientOptions & { unconnected?: "none" },
  ): Promise<Like<S, Tensor | null>>;
  gradient(target: Nest, sources: object, options: GradientOptions = {}): unknown {
    optionsOf("gradient", options, ["outputGradients", "unconnected", "signal"]);
    const { channel, traces } = this.session;
    const waits = options.unconnected !== "zero";
    if (waits && traces.length > 0)
      throw premature('gradient: cannot be awaited while tracing; pass { unconnected: "zero" }');
    const [entry, gradients] = this.backward(target, sources, options);
    if (!waits) {
      channel.post(entry);
      return nestLike(sources, gradients);
    }
    const connected = channel.ask<(true | string)[]>(entry, options).then((found) =>
      nestLike(
        sources,
        gradients.map((gradient, at) => (found[at] === true ? gradient : null)),
      ),
    );
    return resuming(connected);
  }

  /** The command that makes the gradients, and they. */
  private backward(target: Nest, sources: object, given: GradientOptions): [Entry, Tensor[]] {
    const { session } = this;
    const { outputGradients, unconnected = "none" } = given;
    const tensors = (nest: object) => tensorsOf(nest, "gradient");
    const values = (nest: object) =>
      tensors(nest).map((tensor) => {
        if (!(tensor instanceof Variable)) return tensor;
        throw invalid("gradient: only a source can be a Variable; use readValue()");
      });
    const ids = (list: Tensor[]) => this.ids(list, "gradient");
    const [targets, leaves] = [values(target), tensors(sources)];
    requireHeld(sources, [...leaves, ...this.originals], this.uses);
    const seeds = outputGradients
      ? values(leavesLike(target, outputGradients, "gradient: outputGradients"))
      : [];
    const first = session.channel.reserveIds(leaves.length);
    const options = {
      unconnected,
      output_gradients: outputGradients ? ids(seeds) : null,
      copies_of: this.originals.map((x) => (x instanceof Variable ? ids([x])[0] : null)),
    };
    const states = leaves.map(({ state }): TensorState => ({ spec: state.spec }));
    const tape = this.idIn(session, "gradient");
    const entry: Entry = {
      command: ["gradient", first, tape, ids(targets), ids(leaves), options],
      site: callSite(),
      inputs: [...targets, ...leaves, ...seeds].map(({ state }) => state),
      outputs: states,
      onValue() {
        for (const [at, state] of states.entries()) state.spec = leaves[at].state.spec;
      },
    };
    return [entry, states.map((state, at) => owned(new Tensor(session, first + at, state)))];
  }

  private ids(tensors: readonly Tensor[], action: string): number[] {
    return tensors.map((tensor) => tensor.idIn(this.session, action));
  }

  private post(name: string, ...args: unknown[]): void {
    const command = [name, this.idIn(this.session, name), ...args];
    this.session.channel.post({ command, site: callSite() });
  }
}
