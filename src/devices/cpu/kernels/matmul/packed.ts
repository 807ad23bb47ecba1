/** Finds the vectors of a matrix that lies in panels; `core/encoding.ts` has the layout. */

import type { Expr, Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf } from "../../../../core/dtype.ts";
import { panelColumns } from "../../../../core/encoding.ts";
import { allAxes } from "../../../../core/shape.ts";
import { cacheLine } from "../step.ts";

export interface PackedMatrix {
  /** The first word to read, of the first column. */
  readonly start: Pointer;
  readonly columns: Expr;
  /** Elements in a whole column. */
  readonly columnLength: Expr;
}

/** How far ahead of its reads a kernel that is bound by memory fetches each panel. */
const bytesAhead = 2048;

/** Where each of some vectors of columns begins. Those past the end repeat the last. */
export function vectorStarts(
  { start, columns, columnLength }: PackedMatrix,
  first: Expr,
  { lanes, vectors }: { readonly lanes: number; readonly vectors: number },
): Pointer[] {
  const last = columns.sub(1).and(-lanes);
  return allAxes(vectors).map((vector) => {
    const column = first.add(vector * lanes).min(last);
    const inPanel = column.and(panelColumns - 1).mul(4 / bytesOf(start.dtype));
    return start.plus(column.and(-panelColumns).mul(columnLength).add(inPanel), { pinned: true });
  });
}

/**
 * Fetches lines of each panel of a strip, some way past `position`. `length` is how much of a panel
 * is read, after which come the panels of the next strip. All count in elements.
 */
export function prefetchPanels(
  starts: readonly Pointer[],
  lanes: number,
  { position, length, columnLength }: Record<"position" | "length" | "columnLength", Expr>,
  lines = 1,
): void {
  const panels = starts.filter((_, vector) => (vector * lanes) % panelColumns === 0);
  const elementBytes = bytesOf(panels[0].dtype);
  const ahead = position.add(bytesAhead / elementBytes);
  const toNextStrip = columnLength.mul(panels.length * panelColumns).sub(length);
  const first = ahead.add(ahead.ge(length).select(toNextStrip, 0));
  for (const panel of panels)
    for (const line of allAxes(lines)) panel.prefetch(first.add((line * cacheLine) / elementBytes));
}
