/** Copying and filling blocks. */

import type { Block } from "../steps/block.ts";
import { Kernel } from "../steps/kernel.ts";
import type { Schedule } from "../steps/schedule.ts";

const elementNanoseconds = 0.4;

/** A round's rows. A transposed source is read a few cache lines at a time. */
const bandRows = 32;

/** Shorter rows would be mostly a partial vector, which is slow for float32. */
const shortRow = 16;

const parameters = { to: "matrix", from: "matrix" } as const;

const copyBand = new Kernel("copy", parameters, ({ code, ...whole }, band) => {
  const first = band.mul(bandRows);
  const [rows, { columns }] = [whole.to.rows.sub(first).min(bandRows), whole.to];
  const [to, from] = [whole.to, whole.from].map((matrix) => matrix.part(first, 0, rows, columns));
  code.if(
    columns.lt(shortRow),
    () => code.for(0, rows, 1, (i) => code.for(0, columns, 1, (j) => to.set(i, j, from.get(i, j)))),
    () => to.copy(from),
  );
});

/** From one block for each plane, which may be float32. */
export function copy(schedule: Schedule, to: Block, planes: readonly Block[]): void {
  const work = {
    rounds: Math.ceil(to.rows / bandRows),
    nanoseconds: to.count * elementNanoseconds,
  };
  for (const [plane, from] of planes.entries())
    schedule.inParallel(copyBand, { to: to.plane(plane), from }, work);
}

const fillRow = new Kernel("fill", { to: "matrix", ones: "integer" }, ({ code, to, ones }, i) => {
  to.row(i).fill(0);
  code.if(ones.ne(0), () => to.row(i).set(i, 1));
});

function fill(schedule: Schedule, to: Block, ones: number): Block {
  const work = { rounds: to.rows, nanoseconds: to.count * elementNanoseconds };
  if (!to.isEmpty) schedule.inParallel(fillRow, { to, ones }, work);
  return to;
}

export const clear = (schedule: Schedule, to: Block): Block => fill(schedule, to, 0);

/** The block has no more rows than columns. */
export const setIdentity = (schedule: Schedule, to: Block): Block => fill(schedule, to, 1);

/** Working memory that is cleared with its padding, so that loops may run on to whole vectors. */
export function zeros(schedule: Schedule, rows: number, columns: number, planes?: number): Block {
  const block = schedule.temporary(rows, columns, planes);
  clear(schedule, block.columnRange(0, block.geometry.rowStride));
  return block;
}
