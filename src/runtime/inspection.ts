/** Shows a user what their work turns into: the kernels' source, and a profile of their runs. */

import { StatusError } from "../core/status.ts";
import { graphOfOp, type Signature } from "../ir/graph.ts";
import type { Tensor, Variable } from "../ops/context.ts";
import { isDynamic } from "../ops/dynamic.ts";
import type { EagerContext } from "./eager-context.ts";
import { requesterFor } from "./launch.ts";
import { Profile, type ProfileReport } from "./profile.ts";

const refused = (message: string) => new StatusError("FAILED_PRECONDITION", message);

/** The code of the kernels that an op compiles to. */
export function sourceOf(
  { placer, devices, runContext }: EagerContext,
  signature: Signature,
  inputs: readonly (Tensor | Variable)[] = [],
): Promise<string> {
  if (isDynamic(signature))
    throw refused(
      "what branches, loops or has sizes that depend on values is compiled in parts as it runs, and has no one source; profile it, or ask for the source of a part",
    );
  const home = placer.homeOf(signature, inputs);
  if (home.kind !== "local")
    throw refused(`a ${home.kind} device has no source here; ask on one of this server's own`);
  const { plans } = home.lackFor(signature) ? devices.host : home;
  return plans.source(graphOfOp(signature), requesterFor(runContext));
}

/** Waits for queued work, so that the profile holds only what follows. */
export async function startProfile({ queue, runner }: EagerContext): Promise<void> {
  await queue.flush();
  if (runner.runContext.profile) throw refused("this session is already being profiled");
  runner.runContext = { ...runner.runContext, profile: new Profile() };
}

export async function endProfile({ queue, runner }: EagerContext): Promise<ProfileReport> {
  await queue.flush();
  const { profile, ...unprofiled } = runner.runContext;
  if (!profile) throw refused("no profile has been started");
  runner.runContext = unprofiled;
  return profile.report();
}
