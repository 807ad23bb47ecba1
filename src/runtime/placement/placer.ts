/** Decides where a session's ops run, and holds them to its policies. `runner.ts` moves the data. */

import { formatSpec } from "../core/spec.ts";
import { attributed, invalid, StatusError } from "../core/status.ts";
import { shortName } from "../devices/backend.ts";
import type { Signature } from "../ir/graph.ts";
import type { Placing, Tensor, Variable } from "../ops/context.ts";
import { devicesInside } from "../ops/placement.ts";
import type { Variation } from "../ops/registry.ts";
import { takesState, variation, variationsOf } from "../ops/variation.ts";
import type { Delegate, LogicalDevice } from "./delegate.ts";
import type { DeviceSet } from "./device-set.ts";
import { Handle } from "./handle.ts";
import type { LocalDevice } from "./local-device.ts";
import type { Policies } from "./run-context.ts";

/** A loop meets the same few over and over. */
const mostWarnings = 256;

const readBeforeSettling =
  "a traced function reads a replicated variable after assigning random numbers to it, when each " +
  "component still holds its own; assign them last, or `broadcast` them first";

/** A session has one for all its devices. */
function isRandomState(signature: Signature, input: Tensor, at: number): boolean {
  const isMarked = input instanceof Handle && (input.variation & variation.state) !== 0;
  return isMarked || takesState(signature, at);
}

function onTwoCustomDevices(op: string, ...devices: Delegate[]): StatusError {
  const names = devices.map(({ name }) => shortName(name)).join(" and ");
  return invalid(`${op}: has inputs on two custom devices, ${names}; move one with to_device`);
}

/** Whether an op with an input on a custom device runs there. A variable outranks a scope. */
function draws(
  custom: Delegate,
  op: string,
  scope: string | undefined,
  inputs: readonly (Tensor | Variable)[],
): boolean {
  if (op === "identity" && scope !== undefined) return false;
  const isRead = (x: Tensor | Variable) =>
    x instanceof Handle && x.isRead && x.device === custom.name;
  return custom.pins?.(op, scope) ?? (scope === undefined || inputs.some(isRead));
}

/** Its gradient could be the components' sum or their mean, so a program must say which it means. */
function requireParallel(
  signature: Signature,
  inputs: readonly Tensor[],
  home: LogicalDevice,
): void {
  const { op } = signature;
  const isShared = (x: Tensor, at: number) =>
    (x instanceof Handle && x.isConstant) || isRandomState(signature, x, at);
  const at = inputs.findIndex(
    (x, at) => x.device !== undefined && x.device !== home.name && !isShared(x, at),
  );
  if (at < 0) return;
  // A function's inputs include what it captures, so their numbers would mean nothing.
  const input =
    op === "call" ? `the ${formatSpec(inputs[at])} that it takes or captures` : `input ${at}`;
  const fact = `${op}: runs on a parallel device, but ${input} is on ${shortName(inputs[at].device as string)}`;
  const code = op === "identity" ? "UNIMPLEMENTED" : "INVALID_ARGUMENT";
  throw new StatusError(code, `${fact}; pack, shard or replicate it`);
}

export class Placer {
  private readonly warned = new Set<string>();
  private readonly warnings: string[] = [];

  constructor(
    readonly devices: DeviceSet,
    private readonly policies: Policies = {},
    /** If given, every op runs there, whatever its scope. */
    private readonly only?: LogicalDevice,
  ) {}

  /** The op's scope, or else its first input that is off the host, or else any input's device. */
  homeOf({ op, device }: Signature, inputs: readonly (Tensor | Variable)[]): LogicalDevice {
    const { devices, only } = this;
    if (only) return only;
    let home: LogicalDevice | undefined;
    let custom: Delegate | undefined;
    for (const input of inputs) {
      if (input.device === undefined) continue;
      const place = devices.get(input.device);
      if (place.kind === "custom") {
        if (custom && custom !== place) throw onTwoCustomDevices(op, custom, place);
        custom = place;
      } else if (!home || home === devices.host || place.kind === "parallel") home = place;
    }
    if (custom && draws(custom, op, device, inputs)) return custom;
    return device === undefined ? (home ?? devices.preferred) : devices.get(device);
  }

  /** Whether the op moves tensors between devices, or a scope inside its functions names another. */
  spansDevices(signature: Signature, home: LogicalDevice): boolean {
    return !this.only && devicesInside(signature).some((name) => name !== home.name);
  }

  readonly placing: Placing = (signature, inputs) => {
    const home = this.homeOf(signature, inputs);
    return this.spansDevices(signature, home) ? signature.device : home.name;
  };

  /** `identity` is how a program asks for a copy. */
  checkCopies(signature: Signature, inputs: readonly Tensor[], home: LogicalDevice): void {
    if (this.only) return;
    const { op } = signature;
    if (home.kind === "parallel") requireParallel(signature, inputs, home);
    const { copies = "silent" } = this.policies;
    if (copies === "silent" || op === "identity") return;
    for (const [at, input] of inputs.entries()) {
      const { device } = input;
      if (device === undefined || device === home.name) continue;
      // A single number is not worth a word.
      if (input.shape?.length === 0 || isRandomState(signature, input, at)) continue;
      const [from, to] = [device, home.name].map(shortName);
      const fact = `${op}: runs on ${to}, but input ${at} is on ${from}`;
      if (copies === "refuse")
        throw invalid(`${fact}, and this session refuses copies; move it with to_device`);
      this.warn(`${fact}, so it is copied`);
    }
  }

  /** Of the outputs, which lie on `homeOf`. Off a parallel device, only a state stays marked. */
  variations(
    signature: Signature,
    inputs: readonly Handle[],
    homeOf: (at: number) => string,
  ): Variation[] | undefined {
    if (this.only || !this.devices.hasSeveral) return undefined;
    return attributed(signature.op, () =>
      variationsOf(signature, inputs).map((each, at) => {
        if (each === 0 || this.devices.get(homeOf(at)).kind !== "parallel")
          return each & variation.state;
        if (each & variation.stale) throw invalid(readBeforeSettling);
        return each;
      }),
    );
  }

  /** The device that stands in for one that lacks something. */
  fallbackFor({ op }: Signature, lack: string): LocalDevice {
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
