/** A dataset of the rows of tensors. On the CPU it reads them where they lie. */

import type { Counted } from "../../core/counted.ts";
import { formatShape, type Shape } from "../../core/shape.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { Tensor } from "../../ops/context.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { Storage } from "../../runtime/memory-account.ts";
import { contentsOf, download } from "../../runtime/transfer.ts";
import type { Allowance } from "./allowance.ts";
import { Dataset, type Element, longestPull } from "./dataset.ts";
import { heapBytesOf, nameOf, type Structure } from "./structure.ts";

/** Node 20 has no typed array past 4G. */
const windowBytes = 1 << 30;
const heapBytesOfRow = 64;

interface Column {
  readonly rowBytes: number;
  readonly windows: readonly Uint8Array[];
  /** For sequences: the row at which each begins, and at which the last ends. */
  readonly offsets?: Float64Array;
}

interface Table {
  /** Of one row. */
  readonly shapes: readonly Shape[];
  readonly hasSequences: boolean;
  readonly columns: readonly Column[];
}

class Row implements Element {
  constructor(
    private readonly table: Table,
    private readonly index: number,
  ) {}

  get bytes(): number {
    return 0;
  }

  get heapBytes(): number {
    return heapBytesOfRow;
  }

  get shapes(): readonly Shape[] {
    const { shapes, columns, hasSequences } = this.table;
    if (!hasSequences) return shapes;
    return columns.map(({ offsets }, at) =>
      offsets ? [offsets[this.index + 1] - offsets[this.index], ...shapes[at]] : shapes[at],
    );
  }

  contents(component: number): Uint8Array | Uint8Array[] {
    const { rowBytes, windows, offsets } = this.table.columns[component];
    const { index } = this;
    const begin = (offsets ? offsets[index] : index) * rowBytes;
    const end = (offsets ? offsets[index + 1] : index + 1) * rowBytes;
    const pieces = [];
    for (let at = begin; at < end; ) {
      const start = at % windowBytes;
      const piece = windows[Math.floor(at / windowBytes)].subarray(start, start + end - at);
      if (piece.length === end - begin) return piece;
      pieces.push(piece);
      at += piece.length;
    }
    return pieces;
  }
}

async function windowsOf(
  eager: EagerContext,
  tensor: Tensor,
  allowance: Allowance,
  held: Counted[],
): Promise<Uint8Array[]> {
  const contents = await contentsOf(eager, tensor);
  if (!(contents instanceof Storage)) return [(await download(eager, tensor)).bytes];
  // The reference also keeps later ops from writing over the buffer in place.
  held.push(contents);
  const size = byteSize(tensor as KnownSpec);
  if (contents.device !== eager.devices.host.device) allowance.charge(size);
  const windows = [];
  for (let at = 0; at < size; at += windowBytes) {
    const bytes = await contents.buffer.read(at, Math.min(windowBytes, size - at));
    windows.push(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length));
  }
  return windows;
}

async function offsetsOf(
  eager: EagerContext,
  lengths: Tensor,
  rows: number,
  allowance: Allowance,
): Promise<Float64Array> {
  const count = lengths.shape?.[0] ?? 0;
  allowance.charge(8 * (count + 1));
  const { bytes } = await download(eager, lengths);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const offsets = new Float64Array(count + 1);
  for (let at = 0; at < count; at++)
    offsets[at + 1] = offsets[at] + Number(view.getBigUint64(8 * at, true));
  if (offsets[count] !== rows)
    throw invalid(`the lengths must not be negative, and must add up to the ${rows} rows`);
  return offsets;
}

/** A tensor that has `lengths` is sequences of so many rows, end to end. */
export function slicesOf(
  eager: EagerContext,
  tensors: readonly Tensor[],
  structure: Structure,
  lengths: readonly (Tensor | null)[] = [],
): Promise<Dataset> {
  if (tensors.length === 0) throw invalid("a dataset needs at least one tensor");
  const shown = (at: number) =>
    `${nameOf(structure, at, "tensors")} has ${lengths[at] ? `${countOf(at)} sequences` : `shape ${formatShape(tensors[at].shape)}`}`;
  const countOf = (at: number) => (lengths[at] ?? tensors[at]).shape?.[0] ?? 0;
  const length = countOf(0);
  if (lengths.some((each) => each && (each.dtype !== "int64" || each.shape?.length !== 1)))
    throw invalid("lengths must be int64 vectors");
  const rows = (tensors as readonly KnownSpec[]).map(({ dtype, shape }, at) => {
    if (!shape?.length) throw invalid(`a tensor needs an axis to be sliced, but ${shown(at)}`);
    if (countOf(at) !== length)
      throw invalid(`the tensors need equally many rows, but ${shown(0)} and ${shown(at)}`);
    return { dtype, shape: shape.slice(1) };
  });
  return Dataset.make(eager.account, async (allowance, held) => {
    allowance.charge(0, heapBytesOf(structure));
    // A snapshot of the session makes the dataset again from these.
    for (const tensor of [...tensors, ...lengths]) if (tensor) held.push(tensor.retain());
    const columns = [];
    for (const [at, tensor] of tensors.entries()) {
      const windows = await windowsOf(eager, tensor, allowance, held);
      const given = lengths[at] ?? undefined;
      const offsets = given && (await offsetsOf(eager, given, tensor.shape?.[0] ?? 0, allowance));
      columns.push({ rowBytes: byteSize(rows[at]), windows, offsets });
    }
    const hasSequences = lengths.some(Boolean);
    const table = { shapes: rows.map(({ shape }) => shape), columns, hasSequences };
    return {
      structure,
      components: rows.map((row, at) =>
        lengths[at] ? { ...row, shape: [null, ...row.shape] } : row,
      ),
      length,
      outline: `${length} elements`,
      depth: 0,
      open(pass, _turn, from = 0) {
        let position = from;
        return {
          async pull(most) {
            await pass.pause();
            const end = Math.min(position + Math.min(most, longestPull), length);
            pass.charge(0, (end - position) * heapBytesOfRow);
            const elements = [];
            while (position < end) elements.push(new Row(table, position++));
            return elements;
          },
          close() {},
        };
      },
    };
  });
}
