/** Sums 32 rows by 32 columns with AMX, in four tiles of 16 by 16, for 16 words of depth at a time. */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import type { MachineInstruction } from "../../../../compiler/loop/ir.ts";
import { panelColumns } from "../../../../core/encoding.ts";
import { allAxes } from "../../../../core/shape.ts";
import { type Block, spillBytes } from "./frame.ts";

export const tileSide = 16;
export const groupSide = 2 * tileSide;

const rowBytes = 4 * tileSide;

/** Byte offsets in what `ldtilecfg` reads: palette 1, each tile's bytes in a row, and its rows. */
const configuration = { palette: 0, rowBytes: 16, rows: 48, end: 64 };

/** Tiles 0 to 3 hold the sums. */
const [leftTile, rightTile] = [4, 6];

export class Tiles {
  private readonly results: Pointer;

  constructor(
    private readonly code: LoopBuilder,
    private readonly block: Block,
    private readonly dot: MachineInstruction,
  ) {
    this.results = code.scratch(spillBytes + configuration.end, block.dtype);
    const bytes = new Uint8Array(configuration.end);
    bytes[configuration.palette] = 1;
    for (const tile of allAxes(8)) {
      bytes[configuration.rowBytes + 2 * tile] = rowBytes;
      bytes[configuration.rows + tile] = tileSide;
    }
    const words = code.scratch(spillBytes, "uint32");
    for (const [at, word] of new Uint32Array(bytes.buffer).entries())
      words.store(at, code.literal(word, { dtype: "uint32", lanes: 1 }));
    code.tile("tileConfigure", [], [words]);
  }

  /** `words` is a multiple of 16. All 32 rows must be there to read. */
  multiply(firstRow: Pointer, rowWords: Expr, panels: readonly Pointer[], words: Expr): void {
    const { code } = this;
    const corners = allAxes(4).map((tile) => ({ tile, row: tile >> 1, column: tile & 1 }));
    for (const { tile } of corners) code.tile("tileZero", [tile]);
    code.for(0, words, tileSide, (word) => {
      for (const at of allAxes(2)) {
        const rows = firstRow.plus(rowWords.mul(at * tileSide).add(word));
        code.tile("tileLoad", [leftTile + at], [rows, rowWords.mul(4)]);
        const columns = panels[at].plus(word.mul(panelColumns));
        code.tile("tileLoad", [rightTile + at], [columns, code.index(rowBytes)]);
      }
      for (const { tile, row, column } of corners)
        code.tile(this.dot, [tile, leftTile + row, rightTile + column]);
    });
    for (const { tile, row, column } of corners) {
      const corner = this.results.plus((row * groupSide + column) * tileSide);
      code.tile("tileStore", [tile], [corner, code.index(4 * groupSide)]);
    }
  }

  sumsAt(row: Expr, vector: number): Expr {
    return this.results.load(row.mul(groupSide).add(vector * tileSide), this.block.lanes);
  }

  /** So that the system need not save the tiles when it switches threads. */
  release(): void {
    this.code.tile("tileRelease", []);
  }
}
