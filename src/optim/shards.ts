/**
 * Shares optimiser state out between the components of a parallel device. Each has an equal run of
 * every tensor's elements, so one large variable does not load one task, and all run the same ops.
 */

import { elementCount, type Shape } from "../core/shape.ts";
import { invalid } from "../core/status.ts";
import { apply } from "../ops/apply.ts";
import type { Tensor } from "../ops/context.ts";
import { withDevice } from "../ops/placement.ts";
import { findOp } from "../ops/registry.ts";
import { zeros } from "../ops/table/arrays/creation.ts";
import { slice, take } from "../ops/table/arrays/indexing.ts";
import { concat } from "../ops/table/arrays/manipulation.ts";
import { reshape } from "../ops/table/arrays/structure.ts";
import type { LogicalDevice } from "../runtime/delegate.ts";

const componentsOf = (device: LogicalDevice) =>
  device.kind === "local" ? undefined : device.components;

const leavesIn = (device: LogicalDevice): number =>
  componentsOf(device)?.reduce((count, each) => count + leavesIn(each), 0) ?? 1;

const rowsOf = (x: Tensor, start: number, stop: number): Tensor =>
  slice(x, { axes: [0], starts: [start], stops: [stop], steps: [1] });

/** A shard is flat, but for any axes that its tensor has beyond its variable's. */
export class Shards {
  private readonly count: number;

  constructor(private readonly device: LogicalDevice) {
    if (device.kind !== "parallel") throw invalid("shard needs variables on a parallel device");
    this.count = leavesIn(device);
  }

  rank(): Tensor {
    return apply(findOp("group_rank"), [], { size: this.count })[0];
  }

  /** Of a shard of a tensor that begins with a variable's axes. */
  shapeOf(whole: Shape, variable: Shape): Shape {
    return [Math.ceil(elementCount(variable) / this.count), ...whole.slice(variable.length)];
  }

  /** Each component's shard of `x`, which is equal on all. */
  own(x: Tensor, variable: Shape, rank: Tensor | bigint): Tensor {
    const [length, ...rest] = this.shapeOf(x.shape as Shape, variable);
    const elements = elementCount(variable);
    const flat = reshape(x, { shape: [elements, ...rest] });
    const lacking = length * this.count - elements;
    const filler = () => zeros({ shape: [lacking, ...rest], dtype: x.dtype });
    const padded = lacking > 0 ? concat([flat, filler()]) : flat;
    return take(reshape(padded, { shape: [this.count, length, ...rest] }), rank, { axis: 0 });
  }

  /** As `own`, for a plain tensor. Each component is sent its own shard and no more. */
  dealt(x: Tensor, variable: Shape): Tensor {
    let rank = 0;
    const onto = (device: LogicalDevice): Tensor => {
      const parts = componentsOf(device)?.map(onto);
      if (parts) return apply(findOp("pack"), parts, { parallel: device.name })[0];
      return withDevice(x.device, () => this.own(x, variable, BigInt(rank++)));
    };
    return onto(this.device);
  }

  /** Gives every component the whole tensors, with one collective. */
  gathered(shards: readonly Tensor[], variables: readonly Shape[]): Tensor[] {
    if (shards.length === 0) return [];
    return apply(findOp("all_gather"), shards, { size: this.count }).map((all, at) => {
      const shape = [...variables[at], ...(all.shape as Shape).slice(1)];
      return reshape(rowsOf(all, 0, elementCount(variables[at])), { shape });
    });
  }
}
