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
}

interface Table {
  readonly shapes: readonly Shape[];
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
    return this.table.shapes;
  }

  contents(component: number): Uint8Array | Uint8Array[] {
    const { rowBytes, windows } = this.table.columns[component];
    const pieces = [];
    for (let at = this.index * rowBytes, end = at + rowBytes; at < end; ) {
      const start = at % windowBytes;
      const piece = windows[Math.floor(at / windowBytes)].subarray(start, start + end - at);
      if (piece.length === rowBytes) return piece;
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

export function slicesOf(
  eager: EagerContext,
  tensors: readonly Tensor[],
  structure: Structure,
): Promise<Dataset> {
  if (tensors.length === 0) throw invalid("a dataset needs at least one tensor");
  const shown = (at: number) =>
    `${nameOf(structure, at, "tensors")} has shape ${formatShape(tensors[at].shape)}`;
  const length = tensors[0].shape?.[0] ?? 0;
  const components = (tensors as readonly KnownSpec[]).map(({ dtype, shape }, at) => {
    if (!shape?.length) throw invalid(`a tensor needs an axis to be sliced, but ${shown(at)}`);
    if (shape[0] !== length)
      throw invalid(`the tensors need equally many rows, but ${shown(0)} and ${shown(at)}`);
    return { dtype, shape: shape.slice(1) };
  });
  return Dataset.make(eager.account, async (allowance, held) => {
    allowance.charge(0, heapBytesOf(structure));
    const columns = [];
    for (const [at, tensor] of tensors.entries()) {
      const windows = await windowsOf(eager, tensor, allowance, held);
      columns.push({ rowBytes: byteSize(components[at]), windows });
    }
    const table = { shapes: components.map(({ shape }) => shape), columns };
    return {
      structure,
      components,
      length,
      depth: 0,
      open(pass) {
        let position = 0;
        return {
          async pull(most) {
            await pass.pause();
            const end = Math.min(position + Math.min(most, longestPull), length);
            pass.charge(0, (end - position) * heapBytesOfRow);
            const rows = [];
            while (position < end) rows.push(new Row(table, position++));
            return rows;
          },
          close() {},
        };
      },
    };
  });
}
