/** Device scopes. They put a device's name in signatures, and leave its meaning to the runtime. */

import type { DType } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import { Graph, type Signature } from "../ir/graph.ts";
import {
  type Context,
  currentScope,
  type Placing,
  runIn,
  type Tensor,
  temporary,
  type Variable,
} from "./context.ts";
import { findOp } from "./registry.ts";

/** Clients can name parallel devices without end. */
const mostPlacements = 256;

const placements = new WeakMap<Signature, Map<string, Signature>>();

/** The signature, on `device` unless an inner scope has already placed it. */
export function placed(signature: Signature, device: string | undefined): Signature {
  if (device === undefined || signature.device !== undefined) return signature;
  const known = placements.get(signature) ?? new Map<string, Signature>();
  if (known.size >= mostPlacements) known.clear();
  const found = known.get(device) ?? { ...signature, device };
  placements.set(signature, known.set(device, found));
  return found;
}

class DeviceScope implements Context {
  constructor(
    private readonly inner: Context,
    private readonly device: string,
  ) {}

  get defaultFloat(): DType {
    return this.inner.defaultFloat;
  }

  readonly placing: Placing = (signature, inputs) =>
    this.inner.placing?.(placed(signature, this.device), inputs);

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[] {
    return this.inner.execute(placed(signature, this.device), inputs, origin);
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    return this.inner.scalar(value, dtype);
  }

  read(variable: Variable): Tensor {
    return this.inner.read(variable);
  }

  assign(variable: Variable, value: Tensor): void {
    this.inner.assign(variable, value);
  }
}

export function onDevice(context: Context, device: string | undefined): Context {
  return device !== undefined && context.placing ? new DeviceScope(context, device) : context;
}

/** Runs `body` in the current scope, but on `device`. */
export function withDevice(device: string | undefined, body: () => Tensor): Tensor {
  const { context, origin } = currentScope();
  const scoped = onDevice(context, device);
  return scoped === context ? body() : temporary(runIn(scoped, origin, () => [body()]))[0];
}

const named = new WeakMap<Graph, ReadonlySet<string>>();

/** Equals no device's name, so an op that holds it can run on no one device. */
const several = ["several"];

/** The devices that scopes name inside the functions that the op runs. */
export function devicesInside({ op, attrs }: Signature): string[] {
  if (findOp(op).homes) return several;
  return Object.values(attrs).flatMap((graph) => {
    if (!(graph instanceof Graph)) return [];
    const found =
      named.get(graph) ??
      new Set(graph.nodes.flatMap(({ signature: s }) => [s.device ?? [], devicesInside(s)].flat()));
    named.set(graph, found);
    return [...found];
  });
}
