/** Something on the server, which is freed by `dispose`, or else by the garbage collector. */

import { invalid, premature } from "./errors.ts";
import { disown } from "./scope.ts";
import type { Session } from "./session.ts";
import type { Channel } from "./wire/channel.ts";

const collected = new FinalizationRegistry<[Channel, number]>(([channel, id]) => channel.free(id));

export class Handle {
  private disposed = false;

  constructor(
    readonly session: Session,
    private id: number,
  ) {
    collected.register(this, [session.channel, id], this);
  }

  /** @internal The id, for a command in `session`. */
  idIn(session: Session, action: string): number {
    if (this.disposed) {
      throw premature(
        `${action}: a tensor or tape was freed by dispose, \`using\`, or the end of its scope or trace; return it from there to keep it`,
      );
    }
    if (session !== this.session)
      throw invalid(`${action}: tensors from different sessions cannot be mixed`);
    return this.id;
  }

  /** @internal Each now stands for what the other did. */
  exchange(other: Handle): void {
    [this.id, other.id] = [other.id, this.id];
    [this.disposed, other.disposed] = [other.disposed, this.disposed];
    for (const handle of [this, other]) {
      collected.unregister(handle);
      if (!handle.disposed) collected.register(handle, [handle.session.channel, handle.id], handle);
    }
  }

  /** Lets go. Work that is already queued is not affected. */
  dispose(): void {
    if (this.disposed) return;
    this.disposed = true;
    collected.unregister(this);
    disown(this);
    this.session.channel.free(this.id);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
