/** Sequences and optional values. They exist only while importing, as lists of tensors and as nothing. */

import { allAxes } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import {
  asTensor,
  type Importers,
  ignored,
  number,
  op,
  unsupported,
  type Value,
  valueOp,
} from "../record.ts";
import { knownSize, onlyNumberIn, rankOf, scalarOf, sizesIn, split } from "../sizes.ts";
import { Small } from "../small.ts";

const longest = 4096;

export function asSequence(value: Value): readonly Tensor[] {
  if (Array.isArray(value)) return value;
  throw invalid("needs a sequence");
}

/** `room` is 1 where the place past the end counts too. */
function placeIn({ length }: readonly Tensor[], position: Value, room: 0 | 1): number {
  const at = position ? onlyNumberIn(asTensor(position)) : length - 1 + room;
  if (at >= -length && at < length + room) return at < 0 ? at + length : at;
  throw invalid(`position ${at} is out of range for a sequence of ${length}`);
}

export const sequences: Importers = {
  SequenceEmpty: op(0, { dtype: ignored }, () => [[]]),
  SequenceConstruct: valueOp(0, {}, (inputs) => [inputs.map(asTensor)]),
  SequenceLength: valueOp(1, {}, ([list]) => [scalarOf(asSequence(list).length)]),
  SequenceAt: valueOp(2, {}, ([list, position]) => [
    asSequence(list)[placeIn(asSequence(list), position, 0)],
  ]),
  SequenceInsert: valueOp(2, {}, ([list, x, position]) => [
    asSequence(list).toSpliced(placeIn(asSequence(list), position, 1), 0, asTensor(x)),
  ]),
  SequenceErase: valueOp(1, {}, ([list, position]) => [
    asSequence(list).toSpliced(placeIn(asSequence(list), position, 0), 1),
  ]),
  ConcatFromSequence: valueOp(1, { axis: number, new_axis: 0 }, ([list], { axis, new_axis }) => [
    (new_axis ? ops.stack : ops.concat)(asSequence(list), { axis }),
  ]),
  SplitToSequence: op(1, { axis: 0, keepdims: 1 }, ([x, given], { axis, keepdims }) => {
    if (given && rankOf(given) > 0) return [split(x, axis, sizesIn(given))];
    const length = given ? onlyNumberIn(given) : 1;
    const count = Math.ceil(knownSize(x, axis) / length);
    if (!(count >= 0 && count <= longest)) throw unsupported(`a sequence of ${count} tensors`);
    const parts = split(
      x,
      axis,
      allAxes(count).map(() => length),
    );
    return [given || keepdims ? parts : parts.map((part) => ops.squeeze(part, { axis: [axis] }))];
  }),
  Optional: valueOp(0, { type: ignored }, ([value]) => [value]),
  OptionalHasElement: valueOp(0, {}, ([value]) => [new Small("bool", [], [value ? 1 : 0])]),
  OptionalGetElement: valueOp(1, {}, ([value]) => {
    if (value) return [value];
    throw invalid("the optional value is empty");
  }),
};
