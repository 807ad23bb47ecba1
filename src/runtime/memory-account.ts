/** Memory is charged before it is allocated, to a session and through it to the server. */

import { totalmem } from "node:os";
import { formatByteSize } from "../core/byte-size.ts";
import { Counted, releaseAll } from "../core/counted.ts";
import { StatusError } from "../core/status.ts";
import type { Device, DeviceBuffer } from "../devices/device.ts";

const overdraftShare = 1 / 16;

/** A smaller buffer is not worth moving to disk. */
const pagedFromBytes = 1 << 16;

/** Where the machine's account gets its memory, if its limit is not all there is to that. */
export interface Supply {
  /** The most that the account could hold, as far as is known without asking. */
  readonly ceiling: number;
  /** Whether it may hold `bytes` more. This may make room, by moving idle tensors to disk. */
  provide(bytes: number): boolean;
}

/** What the views of one account share. */
class Tally {
  used = 0;
  /** For the machine's account, which does not count these as used. */
  paged = 0;
  supply: Supply | undefined;
  buffers: Set<Storage> | undefined;
}

export class MemoryAccount {
  /** `name` is how errors refer to the limit. */
  constructor(
    private readonly name: string,
    private readonly limit: number,
    private readonly parent?: MemoryAccount,
    private readonly tally = new Tally(),
    /** By how much it may pass its supply. */
    private readonly leeway = 0,
  ) {}

  get used(): number {
    return this.tally.used;
  }

  /** The last account of the chain. */
  get machine(): MemoryAccount {
    return this.parent?.machine ?? this;
  }

  /** The large ones that were allocated on this very account. */
  get buffers(): Set<Storage> {
    this.tally.buffers ??= new Set();
    return this.tally.buffers;
  }

  drawOn(supply: Supply): void {
    this.tally.supply = supply;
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
    const extra = Math.floor(this.limit * overdraftShare);
    const { name, limit, parent, tally } = this;
    return new MemoryAccount(name, limit + extra, parent?.overdrawn(), tally, extra);
  }

  /** The most that it could hold now, whatever its parent's limit. */
  get ceiling(): number {
    return Math.min(this.limit, this.tally.supply?.ceiling ?? Infinity);
  }

  get available(): number {
    return Math.min(this.ceiling - this.used, this.parent?.available ?? Infinity);
  }

  /** Refuses what could not fit even if nothing else were in use. */
  requirePossible(bytes: number): void {
    if (bytes > this.limit) throw this.refusal(bytes, this.limit);
    this.parent?.requirePossible(bytes);
  }

  /** By its own limit and supply, whatever its parent's. */
  canHold(bytes: number): boolean {
    const isSupplied = this.tally.supply?.provide(bytes - this.leeway) ?? true;
    return isSupplied && bytes <= this.limit - this.used;
  }

  charge(bytes: number): void {
    if (!this.canHold(bytes)) throw this.refusal(bytes, this.ceiling);
    this.parent?.charge(bytes);
    this.tally.used += bytes;
  }

  refund(bytes: number): void {
    this.parent?.refund(bytes);
    this.tally.used -= bytes;
  }

  /** The disk takes about as much as the memory does. */
  get mayPageOut(): boolean {
    return this.tally.paged < this.limit;
  }

  /** For the machine's account: so many bytes have gone to disk or, if negative, come back. */
  notePaged(bytes: number): void {
    this.tally.paged += bytes;
    this.tally.used -= bytes;
  }

  private refusal(bytes: number, most: number): StatusError {
    const [needed, limit, used, share] = [bytes, this.limit, this.used, most].map(formatByteSize);
    const shared = most < this.limit ? `, of which this tenant can have ${share} now` : "";
    const message = `needs ${needed} of memory, but ${this.name} is ${limit}${shared}, with ${used} in use`;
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
  /** How much of it is on disk; see `paging.ts`. */
  pagedBytes = 0;

  constructor(
    readonly device: Device,
    readonly buffer: DeviceBuffer,
    private readonly afterFree: () => void,
    /** Absent for memory that belongs to someone else, which is never written. */
    readonly account?: MemoryAccount,
    readonly bytes = 0,
  ) {
    super();
    if (bytes >= pagedFromBytes) account?.buffers.add(this);
  }

  static allocate(
    device: Device,
    account: MemoryAccount,
    bytes: number,
    mayOverdraw = false,
  ): Storage {
    (mayOverdraw ? account.overdrawn() : account).charge(bytes);
    try {
      const refund = () => account.refund(bytes);
      return new Storage(device, device.allocate(bytes), refund, account, bytes);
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
    if (this.bytes >= pagedFromBytes) {
      this.account?.buffers.delete(this);
      this.account?.machine.notePaged(-this.pagedBytes);
    }
    this.buffer.free();
    this.afterFree();
  }
}

/** Leaves room for the server's own heap, for idle buffers and for the rest of the machine. */
export function defaultMemoryLimit(): number {
  return Math.floor(0.75 * Math.min(totalmem(), process.constrainedMemory() || Infinity));
}
