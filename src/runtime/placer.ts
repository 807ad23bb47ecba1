/** Decides where a session's ops run, and holds them to its policies. `runner.ts` moves the data. */

import { sameSpec } from "../core/spec.ts";
import { invalid, StatusError } from "../core/status.ts";
import { shortName } from "../devices/backend.ts";
import type { Signature } from "../ir/graph.ts";
import type { Placing, Tensor, Variable } from "../ops/context.ts";
import { devicesInside } from "../ops/placement.ts";
import { stateSpec as randomState } from "../ops/table/random.ts";
import type { DeviceSet } from "./device-set.ts";
import type { Site } from "./site.ts";

export const copyPolicies = ["silent", "warn", "refuse"] as const;
export const fallbackPolicies = ["cpu", "refuse"] as const;

export interface Policies {
  /** For an input that is on another device than its op. */
  readonly copies?: (typeof copyPolicies)[number];
  /** For an op or a dtype that its device lacks. */
  readonly fallback?: (typeof fallbackPolicies)[number];
}

/** A loop meets the same few over and over. */
const mostWarnings = 256;

/** A single number is not worth a word, and a session has one random state for all its devices. */
const crossesFreely = (input: Tensor): boolean =>
  input.shape?.length === 0 || sameSpec(input, randomState);

export class Placer {
  private readonly warned = new Set<string>();
  private readonly warnings: string[] = [];

  constructor(
    readonly devices: DeviceSet,
    private readonly policies: Policies = {},
  ) {}

  /** The op's scope, or else its first input that is off the host, or else any input's device. */
  homeOf({ device }: Signature, inputs: readonly (Tensor | Variable)[]): Site {
    const { devices } = this;
    if (device !== undefined) return devices.get(device);
    let home = devices.preferred;
    for (const input of inputs) {
      if (input.device === undefined) continue;
      home = devices.get(input.device);
      if (home !== devices.host) break;
    }
    return home;
  }

  /** Whether a scope inside one of the op's functions names another device. */
  spansDevices(signature: Signature, home: Site): boolean {
    return devicesInside(signature).some((name) => name !== home.name);
  }

  readonly placing: Placing = (signature, inputs) => {
    const home = this.homeOf(signature, inputs);
    return this.spansDevices(signature, home) ? signature.device : home.name;
  };

  /** `identity` is how a program asks for a copy. */
  checkCopies({ op }: Signature, inputs: readonly Tensor[], home: Site): void {
    const { copies = "silent" } = this.policies;
    if (copies === "silent" || op === "identity") return;
    for (const [at, input] of inputs.entries()) {
      const { device } = input;
      if (device === undefined || device === home.name || crossesFreely(input)) continue;
      const [from, to] = [device, home.name].map(shortName);
      const fact = `${op}: runs on ${to}, but input ${at} is on ${from}`;
      if (copies === "refuse")
        throw invalid(`${fact}, and this session refuses copies; move it with to_device`);
      this.warn(`${fact}, so it is copied`);
    }
  }

  /** The device that stands in for one that lacks something. */
  fallbackFor({ op }: Signature, lack: string): Site {
    if (this.policies.fallback !== "refuse") return this.devices.host;
    const message = `${op}: ${lack}, and this session refuses to fall back; run it on CPU:0`;
    throw new StatusError("UNIMPLEMENTED", message);
  }

  /** Each is given once. */
  takeWarnings(): string[] {
    return this.warnings.splice(0);
  }

  private warn(message: string): void {
    if (this.warned.has(message) || this.warned.size >= mostWarnings) return;
    this.warned.add(message);
    this.warnings.push(message);
  }
}
