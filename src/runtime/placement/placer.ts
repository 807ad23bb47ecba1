/**
 * Decides where a session's ops run, and holds them to its policies. It does so as each op is
 * called, so that a refusal comes from the call. `copies.ts` then brings the op its inputs.
 */

import type { DType } from "../../core/dtype.ts";
import { isKnown } from "../../core/shape.ts";
import { formatSpec } from "../../core/spec.ts";
import { attributed, invalid, StatusError } from "../../core/status.ts";
import { shortName } from "../../devices/backend.ts";
import type { Signature } from "../../ir/graph.ts";
import type { Placing, Tensor, Variable } from "../../ops/context.ts";
import { isDynamic, isMeasured } from "../../ops/dynamic.ts";
import { devicesInside } from "../../ops/placement.ts";
import { findOp, type Variation } from "../../ops/registry.ts";
import { prepare } from "../../ops/signature.ts";
import { takesState, variation, variationsOf } from "../../ops/variation.ts";
import type { Computed, Delegate, LogicalDevice } from "../delegate.ts";
import type { DeviceSet } from "../device-set.ts";
import { Handle } from "../handle.ts";
import type { LocalDevice } from "../local-device.ts";
import type { Policies } from "../run-context.ts";

export interface PlacedOp {
  readonly signature: Signature;
  /** Where it runs. */
  readonly target: LogicalDevice;
  /** Where its outputs count as lying, all or each, though `target` may be standing in. */
  readonly homes: string | readonly string[];
  /** If the CPU stands in because the device lacks something, what. */
  readonly lack?: string;
  /** Of each output. Absent where they are not followed. */
  readonly variations?: readonly Variation[];
}

export const homeAt = ({ homes }: PlacedOp, output: number): string =>
  typeof homes === "string" ? homes : homes[output];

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
  if (findOp(op).transfers && scope !== undefined) return false;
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
  const { inlined, transfers } = findOp(op);
  const input = inlined ? `the ${formatSpec(inputs[at])} that it takes or captures` : `input ${at}`;
  const fact = `${op}: runs on a parallel device, but ${input} is on ${shortName(inputs[at].device as string)}`;
  const code = transfers ? "UNIMPLEMENTED" : "INVALID_ARGUMENT";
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

  /** Null for a function that no one device can run whole. Its ops are to be placed one by one. */
  place(signature: Signature, inputs: readonly Handle[]): PlacedOp | null {
    const { host, hasSeveral, effectHandlers } = this.devices;
    if (!hasSeveral) return { signature, target: host, homes: host.name };
    const { homes, inlined } = findOp(signature.op);
    if (homes) {
      attributed(signature.op, () => effectHandlers.get(signature.op)?.check?.(signature, inputs));
      return this.followed({ signature, target: host, homes: homes(signature.attrs) }, inputs);
    }
    const home = this.homeOf(signature, inputs);
    const spans = this.spansDevices(signature, home);
    const isWhole = signature.outputs.every(({ shape }) => isKnown(shape));
    const lack = spans || !isWhole || home.kind !== "local" ? undefined : home.lackFor(signature);
    const inParts = spans || home.kind === "custom";
    if ((inParts || lack) && inlined && !isMeasured(signature)) return null;
    if (!spans) this.checkCopies(signature, inputs, home);
    let target = lack ? this.fallbackFor(signature, lack) : home;
    if (inParts && (spans || isDynamic(signature))) target = host;
    return this.followed({ signature, target, homes: home.name, lack }, inputs);
  }

  /** No rule of placement applies, so a plain tensor is replicated onto a parallel device. */
  copyTo(home: LogicalDevice, tensor: Handle, defaultFloat: DType): PlacedOp {
    const signature = prepare(findOp("identity"), {}, [tensor], defaultFloat);
    const lack = home.kind === "local" ? home.lackFor(signature) : undefined;
    const target = lack ? this.fallbackFor(signature, lack) : home;
    return this.followed({ signature, target, homes: home.name, lack }, [tensor]);
  }

  /** The op, if any, that a value must pass through before a variable on `device` takes it. */
  beforeAssigning(
    device: string | undefined,
    value: Handle,
    defaultFloat: DType,
  ): PlacedOp | undefined {
    if (device === undefined || !this.devices.hasSeveral) return undefined;
    const home = this.devices.get(device);
    if (value.device !== device) return this.copyTo(home, value, defaultFloat);
    const signature = home.kind === "local" ? undefined : home.beforeAssigning?.(value as Computed);
    return signature && this.followed({ signature, target: home, homes: device }, [value]);
  }

  /** The op's scope, or else its first input that is off the host, or else any input's device. */
  homeOf({ op, device }: Signature, inputs: readonly (Tensor | Variable)[]): LogicalDevice {
    const { devices, only } = this;
    if (only) return only;
    let home: LogicalDevice | undefined;
    let custom: Delegate | undefined;
    for (const input of inputs) {
      if (input.device === undefined) continue;
      const own = devices.get(input.device);
      if (own.kind === "custom") {
        if (custom && custom !== own) throw onTwoCustomDevices(op, custom, own);
        custom = own;
      } else if (!home || home === devices.host || own.kind === "parallel") home = own;
    }
    if (custom && draws(custom, op, device, inputs)) return custom;
    return device === undefined ? (home ?? devices.preferred) : devices.get(device);
  }

  readonly placing: Placing = (signature, inputs) => {
    const home = this.homeOf(signature, inputs);
    return this.spansDevices(signature, home) ? signature.device : home.name;
  };

  /** Each is given once. */
  takeWarnings(): string[] {
    return this.warnings.splice(0);
  }

  /** Whether the op moves tensors between devices, or a scope inside its functions names another. */
  private spansDevices(signature: Signature, home: LogicalDevice): boolean {
    return !this.only && devicesInside(signature).some((name) => name !== home.name);
  }

  private checkCopies(signature: Signature, inputs: readonly Tensor[], home: LogicalDevice): void {
    if (this.only) return;
    const { op } = signature;
    if (home.kind === "parallel") requireParallel(signature, inputs, home);
    const { copies = "silent" } = this.policies;
    if (copies === "silent" || findOp(op).transfers) return;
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

  /** Adds the outputs' variations. Off a parallel device, only a state stays marked. */
  private followed(op: PlacedOp, inputs: readonly Handle[]): PlacedOp {
    if (this.only || !this.devices.hasSeveral) return op;
    const variations = attributed(op.signature.op, () =>
      variationsOf(op.signature, inputs).map((each, at) => {
        if (each === 0 || this.devices.get(homeAt(op, at)).kind !== "parallel")
          return each & variation.state;
        if (each & variation.stale) throw invalid(readBeforeSettling);
        return each;
      }),
    );
    return { ...op, variations };
  }

  /** The device that stands in for one that lacks something. */
  private fallbackFor({ op }: Signature, lack: string): LocalDevice {
    if (this.policies.fallback !== "refuse") return this.devices.host;
    const message = `${op}: ${lack}, and this session refuses to fall back; run it on CPU:0`;
    throw new StatusError("UNIMPLEMENTED", message);
  }

  private warn(message: string): void {
    if (this.warned.has(message) || this.warned.size >= mostWarnings) return;
    this.warned.add(message);
    this.warnings.push(message);
  }
}
