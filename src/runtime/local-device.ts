/** An open device as the runtime holds it: with its plans, its memory and what it cannot run. */

import { LRUCache } from "lru-cache";
import { lower } from "../compiler/lower.ts";
import { elementCount } from "../core/shape.ts";
import type { KnownSpec } from "../core/spec.ts";
import { shortName } from "../devices/backend.ts";
import type { Device, Gaps } from "../devices/device.ts";
import { graphOfOp, type Signature } from "../ir/graph.ts";
import type { PrimitiveNode } from "../ir/primitives.ts";
import { isDynamic } from "../ops/dynamic.ts";
import { MemoryAccount, type Payload, Storage } from "./memory-account.ts";
import type { PlanCache } from "./planning/plan-cache.ts";

/** What a device with these gaps lacks for the op, such as `float64`, or null. */
export function gapFor(signature: Signature, gaps: Gaps): string | null {
  // Its parts are placed one by one as it runs.
  if (isDynamic(signature)) return null;
  const specs = [...signature.inputs, ...signature.outputs] as KnownSpec[];
  const arrays = specs.filter(({ shape }) => elementCount(shape) !== 1);
  const spec = arrays.find(({ dtype }) => gaps.dtypes.includes(dtype));
  if (spec) return spec.dtype;
  for (const node of lower(graphOfOp(signature)).nodes as PrimitiveNode[]) {
    const lacking = gaps.primitive(node);
    if (lacking) return lacking;
  }
  return null;
}

export class LocalDevice {
  readonly kind = "local";
  readonly device: Device;
  readonly name: string;
  /** Absent if the device uses the machine's own memory. */
  readonly memory: MemoryAccount | undefined;
  private readonly gaps = new LRUCache<number, string>({ max: 16_384 });

  constructor(readonly plans: PlanCache) {
    this.device = plans.device;
    const { name, memoryBytes } = this.device.description;
    this.name = name;
    if (memoryBytes !== undefined)
      this.memory = new MemoryAccount(`the memory of ${shortName(name)}`, memoryBytes);
  }

  holds(payload: Payload): boolean {
    return payload instanceof Storage && payload.device === this.device;
  }

  /** Says what the device lacks for the op, if anything. */
  lackFor(signature: Signature): string | undefined {
    const { gaps } = this.device;
    if (!gaps) return undefined;
    let lack = this.gaps.get(signature.id);
    if (lack === undefined) {
      const gap = gapFor(signature, gaps);
      lack = gap ? `${shortName(this.name)} lacks ${gap}` : "";
      this.gaps.set(signature.id, lack);
    }
    return lack || undefined;
  }
}
