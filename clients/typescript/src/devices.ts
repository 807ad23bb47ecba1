/** Choosing devices. */

import { inDeviceScope } from "./device-scope.ts";
import { run } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { resuming } from "./scope.ts";
import { defaultSession } from "./session.ts";
import type { Tensor } from "./tensor.ts";
import { requireSync } from "./trace.ts";
import type { WaitOptions } from "./wire/channel.ts";

/**
 * Runs the ops of `body`, which cannot be async, on a device such as `"GPU:0"`, and makes tensors
 * there. Outside any scope, or with `null`, an op runs where its inputs are.
 */
export function device<T>(name: string | null, body: () => T): T {
  if ((typeof name !== "string" && name !== null) || typeof body !== "function")
    throw invalid('device: needs a name and a function, as in device("GPU:0", () => add(x, y))');
  return inDeviceScope(name ?? undefined, () => requireSync(body(), "device"));
}

/** A copy of the tensor on a device. Gradients flow back through it. */
export const toDevice = (x: Tensor, name: string): Tensor =>
  device(name, () => run("identity", [x]));

/** The full names of the default session's devices. */
export const devices = (options?: WaitOptions): Promise<string[]> =>
  resuming(defaultSession().channel.ask<string[]>({ command: ["devices"] }, options));
