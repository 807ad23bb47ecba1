/** The commands of a session's random stream. `PreparedOp` draws from it. */

import { HostTensor } from "../../core/host-tensor.ts";
import { asStatus, attributed } from "../../core/status.ts";
import { runIn } from "../../ops/context.ts";
import { constant } from "../../ops/table/arrays/creation.ts";
import { decodeScalarOfKind } from "../wire/tensors.ts";
import { type Command, makingOne } from "./command.ts";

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
        const key = attributed("seed", () => decodeScalarOfKind(seed, "int") as bigint);
        const value = HostTensor.of("uint64", [2], [BigInt.asUintN(64, key), 0n]);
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
