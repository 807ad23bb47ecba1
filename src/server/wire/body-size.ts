/** Measures a body before it is decoded, since a byte can stand for a value a hundred times its size. */

import { invalid } from "../../core/status.ts";
import { heap } from "../heap.ts";
import { deepestNesting, mostBodyValues, overLimit } from "../limits.ts";

/** What a smaller body decodes to cannot matter, and the decoders check its lengths. */
export const measuredFromBytes = 1 << 16;

export const tooDeep = () => invalid(`a body can nest at most ${deepestNesting} deep`);

const tooMany = () =>
  overLimit(`a body can hold at most ${mostBodyValues} values; send tensors as bytes`);

/** An SDK's batch has fewer values, so a full heap still lets its frees in. */
const alwaysDecoded = 250_000;

function requireHeapFor(values: number): void {
  if (values > alwaysDecoded && !heap.hasRoom(values)) throw heap.refusal();
}

const [quoteMark, backslash, comma, listStart, listEnd, objectStart, objectEnd] =
  Buffer.from('"\\,[]{}');

export function requireModestJson(body: Buffer): void {
  let [values, depth, inString] = [0, 0, false];
  for (let at = 0; at < body.length; at++) {
    const byte = body[at];
    if (byte === quoteMark) inString = !inString;
    else if (inString) at += byte === backslash ? 1 : 0;
    else if (byte === listEnd || byte === objectEnd) depth--;
    else if (byte === comma || byte === listStart || byte === objectStart) {
      if (byte !== comma && ++depth > deepestNesting) throw tooDeep();
      if (++values > mostBodyValues) throw tooMany();
    }
  }
  requireHeapFor(values);
}

/** The bytes after the first, for nil, the bools and the numbers. */
const fixedWidths: Record<number, number> = {
  192: 0,
  194: 0,
  195: 0,
  202: 4,
  203: 8,
  204: 1,
  205: 2,
  206: 4,
  207: 8,
  208: 1,
  209: 2,
  210: 4,
  211: 8,
};

/** For bytes, text, lists and maps: the width of the count, and the values that each item is. */
const counted: Record<number, readonly [width: number, valuesEach: number]> = {
  196: [1, 0],
  197: [2, 0],
  198: [4, 0],
  217: [1, 0],
  218: [2, 0],
  219: [4, 0],
  220: [2, 1],
  221: [4, 1],
  222: [2, 2],
  223: [4, 2],
};

export function requireModestMsgpack(body: Buffer): void {
  // For each open list or map, how many values are still to come.
  const open = [1];
  let [at, values] = [0, 0];
  while (open.length > 0 && at < body.length) {
    const first = body[at++];
    let children = 0;
    if (first < 0x80 || first >= 0xe0) children = 0;
    else if (first < 0xa0) children = (first & 0xf) * (first < 0x90 ? 2 : 1);
    else if (first < 0xc0) at += first & 0x1f;
    else if (first in fixedWidths) at += fixedWidths[first];
    else if (first in counted) {
      const [width, valuesEach] = counted[first];
      const count = body.readUIntBE(at, width);
      at += width + (valuesEach === 0 ? count : 0);
      children = count * valuesEach;
    } else throw new Error("it has an extension type");
    if (at + children > body.length) throw new Error("it claims more than it holds");
    values += children;
    if (values > mostBodyValues) throw tooMany();
    open[open.length - 1]--;
    if (children > 0 && open.push(children) > deepestNesting + 1) throw tooDeep();
    while (open.at(-1) === 0) open.pop();
  }
  requireHeapFor(values);
}
