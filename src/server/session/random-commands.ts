/** The commands of a session's random stream. `PreparedOp` draws from it. */

import { HostTensor } from "../../core/host-tensor.ts";
import { asStatus, attributed } from "../../core/status.ts";
import { runIn } from "../../ops/context.ts";
import { constant } from "../../ops/table/arrays/creation.ts";
import { download } from "../../runtime/transfer.ts";
import { decodeScalarOfKind } from "../wire/tensors.ts";
import { type Command, makingOne } from "./command.ts";
import { PreparedOp } from "./prepared-op.ts";
import type { SessionState } from "./state.ts";

/** Modulo 2^64. */
export const decodeSeed = (seed: unknown): bigint =>
  BigInt.asUintN(64, BigInt(attributed("seed", () => decodeScalarOfKind(seed, "int") as bigint)));

/** From the session's stream, and small enough for any language to write. */
export async function drawSeed(session: SessionState): Promise<bigint> {
  const { eager, seedToRedraw } = session;
  if (seedToRedraw !== undefined) return seedToRedraw;
  const bounds = [{ int: 0n }, { int: 2n ** 53n }];
  const [draw, values] = PreparedOp.check(session, eager, "random_integers", { shape: [] }, bounds);
  const [drawn] = draw.run(eager, eager, values, 0, undefined);
  const host = await download(eager, drawn).finally(() => drawn.release());
  return host.values()[0] as bigint;
}

export const randomCommands: Readonly<Record<string, Command>> = {
  random_state: makingOne((session, [id]) =>
    session.objects.bind(id, [session.randomState.retain()]),
  ),

  seed: {
    uses: () => [],
    run(session, [seed]) {
      const { contexts } = session;
      try {
        session.admit(1);
        const value = HostTensor.of("uint64", [2], [decodeSeed(seed), 0n]);
        runIn(contexts.current, undefined, () => {
          contexts.current.assign(session.randomState, constant({ value }));
          return [];
        });
      } catch (error) {
        contexts.failTrace(asStatus(error));
        throw error;
      }
    },
  },
};
