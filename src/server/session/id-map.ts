/**
 * A map for ids that count up, and that are mostly freed soon. A `Map` would do badly: it makes a new
 * table every few thousand changes, and the old one points at it. Once any of them is in V8's old
 * space, all later ones, with their entries, survive every collection of the young space.
 */

/** Twice what a client queues before it sends its frees. */
const mostSlots = 8192;

export class IdMap<T> {
  /** Each id has one slot, by its low bits. */
  private ids = new Float64Array(64);
  private slots = new Array<T | undefined>(64).fill(undefined);
  private filled = 0;
  /** Those that lived until a later id needed their slot. */
  private readonly older = new Map<unknown, T>();

  get(id: unknown): T | undefined {
    if (typeof id !== "number") return undefined;
    const at = id & (this.slots.length - 1);
    return (this.ids[at] === id ? this.slots[at] : undefined) ?? this.older.get(id);
  }

  /** The id must be free. */
  set(id: number, value: T): void {
    if (2 * this.filled > this.slots.length && this.slots.length < mostSlots) this.grow();
    const at = id & (this.slots.length - 1);
    const present = this.slots[at];
    if (present === undefined) this.filled++;
    else this.older.set(this.ids[at], present);
    this.ids[at] = id;
    this.slots[at] = value;
  }

  /** The id must be in use. */
  delete(id: number): void {
    const at = id & (this.slots.length - 1);
    if (this.ids[at] === id && this.slots[at] !== undefined) {
      this.slots[at] = undefined;
      this.filled--;
    } else this.older.delete(id);
  }

  entries(): [id: number, value: T][] {
    return [...(this.older as Map<number, T>), ...this.recent()];
  }

  private recent(): [number, T][] {
    return this.slots.flatMap((value, at) => (value === undefined ? [] : [[this.ids[at], value]]));
  }

  private grow(): void {
    const [recent, length] = [this.recent(), 2 * this.slots.length];
    this.ids = new Float64Array(length);
    this.slots = new Array(length).fill(undefined);
    this.filled = 0;
    for (const [id, value] of recent) this.set(id, value);
  }
}
