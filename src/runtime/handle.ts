/** The tensors and variables of an eager context. */

import type { DType } from "../core/dtype.ts";
import { elementCount, type Shape } from "../core/shape.ts";
import type { KnownSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import { Tensor, Variable } from "../ops/context.ts";
import type { Variation } from "../ops/registry.ts";
import type { Data } from "./delegate.ts";
import { Payload } from "./memory-account.ts";

/** A tensor's values, or the error that spoiled it. */
export type Contents = Data | StatusError;

export interface HandleOwner {
  liveTensors: number;
}

/** The ops of one function call. Even if they are queued one by one, it assigns all or nothing. */
export interface Transaction {
  fault?: StatusError;
}

export class Handle extends Tensor implements KnownSpec {
  /** On a parallel device, a size in which the components differ is null. */
  declare readonly shape: Shape;
  /** Undefined until the op that makes the tensor has run. */
  contents: Contents | undefined;
  /** Working space for `pending.ts`, which a map would make several times slower. */
  mark = 0;
  edge = 0;
  uses = 0;
  /** A variable on a custom device draws the ops that read it there. */
  isRead = false;
  /** It follows from no data and no variable, so a parallel device may take it as it is. */
  isConstant = false;
  /** Followed only once the server has several devices. */
  variation: Variation = 0;
  transaction: Transaction | undefined;
  /** The tensor that it took its contents from, such as a variable's value. It holds no reference. */
  source: Handle | undefined;

  /** Takes over a reference to `contents`. They lie off `device` if the CPU had to stand in for it. */
  constructor(
    spec: KnownSpec,
    readonly owner: HandleOwner,
    device: string | undefined,
    contents?: Contents,
  ) {
    super(spec, device);
    this.contents = contents;
    owner.liveTensors++;
  }

  get elementCount(): number {
    return elementCount(this.shape);
  }

  /** Shares `contents`, unless the tensor was released while its op ran. */
  fill(contents: Contents): void {
    if (this.transaction && contents instanceof StatusError) this.transaction.fault ??= contents;
    if (this.references > 0)
      this.contents = contents instanceof Payload ? contents.retain() : contents;
  }

  override noteWatched(): void {
    this.isConstant = false;
  }

  get fault(): StatusError | undefined {
    return this.contents instanceof StatusError ? this.contents : undefined;
  }

  /** Why no variable may take this value: its own fault, or one elsewhere in its call. */
  get failure(): StatusError | undefined {
    return this.fault ?? this.transaction?.fault;
  }

  protected override dispose(): void {
    if (this.contents instanceof Payload) this.contents.release();
    this.contents = this.source = undefined;
    this.owner.liveTensors--;
  }
}

export class EagerVariable extends Variable {
  readonly dtype: DType;
  readonly shape: Shape;
  /** Assignments that are queued or running. Until there are none, `value` is not final. */
  unsettled = 0;
  /** That of the latest value to be assigned. */
  variation: Variation;
  value: Handle;
  /** Set once other sessions may read it, at any moment. It tells the variable apart over restarts. */
  sharedAs: string | undefined;

  constructor(
    initial: Handle,
    readonly device: string,
  ) {
    super();
    ({ dtype: this.dtype, shape: this.shape } = initial);
    this.value = initial.retain();
    this.variation = initial.variation;
  }

  readInto(tensor: Handle): void {
    tensor.fill(this.value.contents as Contents);
    if (tensor.references > 0) tensor.source = this.value;
  }

  /** Called for each assigned value, in order, once it has been computed or has failed. */
  settle(value: Handle): void {
    this.unsettled--;
    if (value.failure) return;
    const previous = this.value;
    this.value = value.retain();
    previous.release();
  }

  protected override dispose(): void {
    this.value.release();
  }
}
