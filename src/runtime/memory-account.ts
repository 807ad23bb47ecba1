/** Memory is charged before it is allocated, to a session and through it to the server. */

import { totalmem } from "node:os";
import { formatByteSize } from "../core/byte-size.ts";
import { Counted, releaseAll } from "../core/counted.ts";
import { StatusError } from "../core/status.ts";
import type { Device, DeviceBuffer } from "../devices/device.ts";

const overdraftShare = 1 / 16;

export class MemoryAccount {
  /** `name` is how errors refer to the limit. */
  constructor(
    private readonly name: string,
    private readonly limit: number,
    private readonly parent?: MemoryAccount,
    private readonly tally = { used: 0 },
  ) {}

  get used(): number {
    return this.tally.used;
  }

  /** The same account, for memory that comes out of a device's own and not the machine's. */
  on(device: MemoryAccount | undefined): MemoryAccount {
    if (!device) return this;
    // The device takes the place of the last account, which is the machine's.
    const parent = this.parent?.parent ? this.parent.on(device) : device;
    return new MemoryAccount(this.name, this.limit, parent, this.tally);
  }

  /** How far an `overdrawn` account may pass the limits. */
  get overdraft(): number {
    return Math.min(this.limit * overdraftShare, this.parent?.overdraft ?? Infinity);
  }

  /** The same account, for a copy that only the server's own choices have made necessary. */
  overdrawn(): MemoryAccount {
    const limit = Math.floor(this.limit * (1 + overdraftShare));
    return new MemoryAccount(this.name, limit, this.parent?.overdrawn(), this.tally);
  }

  get available(): number {
    return Math.min(this.limit - this.used, this.parent?.available ?? Infinity);
  }

  /** Refuses what could not fit even if nothing else were in use. */
  requirePossible(bytes: number): void {
    if (bytes > this.limit) throw this.refusal(bytes);
    this.parent?.requirePossible(bytes);
  }

  charge(bytes: number): void {
    if (bytes > this.limit - this.used) throw this.refusal(bytes);
    this.parent?.charge(bytes);
    this.tally.used += bytes;
  }

  refund(bytes: number): void {
    this.parent?.refund(bytes);
    this.tally.used -= bytes;
  }

  private refusal(bytes: number): StatusError {
    const [needed, limit, used] = [bytes, this.limit, this.used].map(formatByteSize);
    const message = `needs ${needed} of memory, but ${this.name} is ${limit}, with ${used} in use`;
    return new StatusError("RESOURCE_EXHAUSTED", message, "memory_limit");
  }
}

/** Values that tensors share. */
export abstract class Payload extends Counted {
  /** Copies on other devices, each of which it holds a reference to. */
  mirrors: readonly Payload[] | undefined;

  protected abstract free(): void;

  protected override dispose(): void {
    this.free();
    if (this.mirrors) releaseAll(this.mirrors);
  }
}

const copiedAtOnce = 1 << 26;

export class Storage extends Payload {
  constructor(
    readonly device: Device,
    readonly buffer: DeviceBuffer,
    private readonly afterFree: () => void,
    /** Absent for memory that belongs to someone else, which is never written. */
    readonly account?: MemoryAccount,
  ) {
    super();
  }

  static allocate(
    device: Device,
    account: MemoryAccount,
    bytes: number,
    mayOverdraw = false,
  ): Storage {
    (mayOverdraw ? account.overdrawn() : account).charge(bytes);
    try {
      return new Storage(device, device.allocate(bytes), () => account.refund(bytes), account);
    } catch (error) {
      account.refund(bytes);
      throw error;
    }
  }

  async copy(account: MemoryAccount, bytes: number): Promise<Storage> {
    const copy = Storage.allocate(this.device, account, bytes);
    await this.copyTo(copy, 0, 0, bytes);
    return copy;
  }

  async copyTo(target: Storage, from: number, to: number, bytes: number): Promise<void> {
    for (let done = 0; done < bytes; done += copiedAtOnce) {
      const length = Math.min(copiedAtOnce, bytes - done);
      target.buffer.write(to + done, await this.buffer.read(from + done, length));
    }
  }

  protected override free(): void {
    this.buffer.free();
    this.afterFree();
  }
}

/** Leaves room for the server's own heap, for idle buffers and for the rest of the machine. */
export function defaultMemoryLimit(): number {
  return Math.floor(0.75 * Math.min(totalmem(), process.constrainedMemory() || Infinity));
}
