/** A tensor's bytes, for a save that takes its time over many of them. */

import { bufferSpec, type Encoding } from "../core/encoding.ts";
import { HostTensor } from "../core/host-tensor.ts";
import { isScalar } from "../core/scalar.ts";
import { byteSize, type KnownSpec } from "../core/spec.ts";
import type { DeviceBuffer } from "../devices/device.ts";
import type { Tensor } from "../ops/context.ts";
import { type Computed, releaseValues, retained } from "./delegate.ts";
import type { EagerContext } from "./eager-context.ts";
import { Encoded } from "./encoded.ts";
import { Storage } from "./memory-account.ts";
import { stored } from "./placement/mirrors.ts";
import type { RunContext } from "./run-context.ts";
import { contentsOf } from "./transfer.ts";

/** The buffer of a quantised matrix, as it lies. */
export interface Quantized extends KnownSpec, Pick<DeviceBuffer, "read"> {
  readonly encoding: Encoding;
}

export class Reader {
  /** Kept only while it is read, so that a packed model is never all dense. */
  private decoded: Storage | undefined;

  private constructor(
    private readonly value: Computed,
    private readonly runContext: RunContext,
  ) {}

  /** Waits for the tensor. The caller releases the reader. */
  static async of(eager: EagerContext, tensor: Tensor): Promise<Reader> {
    const value = await eager.computed(tensor);
    if (value.contents instanceof Encoded) return new Reader(retained(value), eager.runContext);
    const { dtype, shape } = value;
    return new Reader(
      { dtype, shape, contents: await contentsOf(eager, tensor) },
      eager.runContext,
    );
  }

  get quantized(): Quantized | undefined {
    const { contents } = this.value;
    if (!(contents instanceof Encoded) || !contents.encoding.quantization) return undefined;
    const { encoding, storage } = contents;
    const read = (offset: number, length: number) => storage.buffer.read(offset, length);
    return { ...bufferSpec(this.value, encoding), encoding, read };
  }

  /** The dense values, one call at a time. They are good until the release. */
  async read(offset: number, length: number): Promise<Uint8Array> {
    const { value } = this;
    if (isScalar(value.contents)) return HostTensor.of(value.dtype, [], [value.contents]).bytes;
    if (value.contents instanceof Storage) return value.contents.buffer.read(offset, length);
    this.decoded ??= await stored(value, this.runContext);
    const bytes = Buffer.from(await this.decoded.buffer.read(offset, length));
    if (offset + length === byteSize(value)) this.dropDecoded();
    return bytes;
  }

  release(): void {
    this.dropDecoded();
    releaseValues([this.value]);
  }

  private dropDecoded(): void {
    this.decoded?.release();
    this.decoded = undefined;
  }
}
