/**
 * Takes blocks from the system and gives them back, counting the pages that they hold. `malloc`
 * would keep freed pages, and cannot say how many a few surviving blocks pin.
 */

import type { NativePool } from "./native/pool.ts";

const slabBytes = 1 << 20;
/** A larger block is a mapping by itself. */
const mostSharedBytes = slabBytes / 4;

/** A mapping that is cut into blocks of one size. */
interface Slab {
  readonly address: number;
  /** Offsets. */
  readonly vacant: number[];
  /** How many blocks lie on each page. */
  readonly users: Uint16Array;
}

export interface Block {
  readonly address: number;
  readonly size: number;
  readonly slab?: Slab;
}

export class Blocks {
  /** In all the pages on which a block lies. */
  heldBytes = 0;
  /** The slabs that have room, by the size of their blocks. */
  private readonly open = new Map<number, Slab[]>();

  constructor(private readonly native: NativePool) {}

  /** Gives null if the system has no room. */
  take(size: number): Block | null {
    // The sanitizer needs a gap after each block.
    if (size > mostSharedBytes || this.native.fence) {
      const address = this.native.allocate(size);
      if (address) this.heldBytes += size;
      return address ? { address, size } : null;
    }
    const slabs = this.open.get(size) ?? [];
    const slab = slabs.at(-1) ?? this.newSlab(size);
    if (!slab) return null;
    if (slabs.length === 0) this.open.set(size, [slab]);
    const offset = slab.vacant.pop() as number;
    if (slab.vacant.length === 0) this.open.get(size)?.pop();
    const { pageBytes } = this.native;
    for (let page = Math.floor(offset / pageBytes); page * pageBytes < offset + size; page++)
      if (slab.users[page]++ === 0) this.heldBytes += pageBytes;
    return { address: slab.address + offset, size, slab };
  }

  release({ address, size, slab }: Block): void {
    const { native } = this;
    if (!slab) {
      native.free(address, size);
      this.heldBytes -= size;
      return;
    }
    const [offset, { pageBytes }] = [address - slab.address, native];
    let [first, unused] = [0, 0];
    for (let page = Math.floor(offset / pageBytes); page * pageBytes < offset + size; page++)
      if (--slab.users[page] === 0 && unused++ === 0) first = page;
    this.heldBytes -= unused * pageBytes;
    const slabs = this.open.get(size) as Slab[];
    const vacancies = slab.vacant.push(offset);
    if (vacancies === 1) slabs.push(slab);
    if (vacancies === Math.floor(slabBytes / size)) {
      slabs.splice(slabs.lastIndexOf(slab), 1);
      native.free(slab.address, slabBytes);
    } else if (unused > 0) native.discard(slab.address + first * pageBytes, unused * pageBytes);
  }

  private newSlab(size: number): Slab | null {
    const address = this.native.allocate(slabBytes);
    if (!address) return null;
    const length = Math.floor(slabBytes / size);
    const vacant = Array.from({ length }, (_, at) => (length - 1 - at) * size);
    return { address, vacant, users: new Uint16Array(slabBytes / this.native.pageBytes) };
  }
}
