/** Batcher's bitonic networks, on blocks in registers. Lanes are shuffled only to meet their partners. */

import { allAxes } from "../../../../core/shape.ts";
import { type Block, type Entry, inOrder } from "./entries.ts";

class Network {
  private readonly lanes: number;
  /** Where the entry on each wire now lies. */
  private readonly wires: { readonly vector: Entry; readonly lane: number }[];

  constructor(block: Block) {
    this.lanes = block[0][0].lanes;
    this.wires = block.flatMap((vector) => allAxes(this.lanes).map((lane) => ({ vector, lane })));
  }

  get length(): number {
    return this.wires.length;
  }

  /** Makes sorted runs of `length` from sorted runs of half that. */
  merge(length: number): this {
    this.exchange(length - 1);
    for (let distance = length / 4; distance >= 1; distance /= 2) this.exchange(distance);
    return this;
  }

  result(): Block {
    return this.byVector(allAxes(this.length)).map((wires) => this.gather(wires));
  }

  /** Puts each wire in order with wire `wire ^ mask`. */
  private exchange(mask: number): void {
    for (const lows of this.byVector(allAxes(this.length).filter((wire) => wire < (wire ^ mask)))) {
      const sides = [lows, lows.map((wire) => wire ^ mask)];
      for (const [side, vector] of inOrder(this.gather(sides[0]), this.gather(sides[1])).entries())
        for (const [lane, wire] of sides[side].entries()) this.wires[wire] = { vector, lane };
    }
  }

  private byVector(wires: readonly number[]): number[][] {
    const { lanes } = this;
    return allAxes(wires.length / lanes).map((at) => wires.slice(at * lanes, (at + 1) * lanes));
  }

  /** The wires lie in one vector or two. */
  private gather(wires: readonly number[]): Entry {
    const places = wires.map((wire) => this.wires[wire]);
    const [first, second] = new Set(places.map(({ vector }) => vector));
    const picks = places.map(({ vector, lane }) => (vector === first ? lane : this.lanes + lane));
    if (picks.every((pick, lane) => pick === lane)) return first;
    return first.map((word, at) => word.shuffle(picks, second?.[at]));
  }
}

export function sortedBlock(block: Block): Block {
  const network = new Network(block);
  for (let length = 2; length <= network.length; length *= 2) network.merge(length);
  return network.result();
}

/** The lesser and the greater half of two sorted blocks. */
export function mergedBlocks(a: Block, b: Block): [Block, Block] {
  const network = new Network([...a, ...b]);
  const both = network.merge(network.length).result();
  return [both.slice(0, a.length), both.slice(a.length)];
}
