/** Turns JavaScript's arrays into tensors. */

import { scopedDevice } from "./device-scope.ts";
import { callSite } from "./errors.ts";
import { type ArrayOptions, hostFields } from "./host-arrays.ts";
import type { Session } from "./session.ts";
import type { NestedArray, TypedArray } from "./spec.ts";
import { Tensor, type TensorState } from "./tensor.ts";
import { mostInlineBytes } from "./wire/channel.ts";

const bytesPerListed = 21;

/** The tensor belongs to no scope. */
export function upload(
  session: Session,
  given: NestedArray | TypedArray,
  options: ArrayOptions = {},
): Tensor {
  const { dtype, shape, data } = hostFields(given, options, session.defaultFloat);
  const id = session.channel.reserveIds();
  const state: TensorState = { spec: { dtype, shape } };
  const device = scopedDevice();
  const streamed = !Array.isArray(data) && data.length > mostInlineBytes;
  session.channel.post({
    command: ["tensor", id, { dtype, shape, data }, ...(device === undefined ? [] : [device])],
    size: data.length * (Array.isArray(data) ? bytesPerListed : 1),
    stream: streamed ? { id, dtype, shape, data, device } : undefined,
    site: callSite(),
    outputs: [state],
  });
  return new Tensor(session, id, state);
}
