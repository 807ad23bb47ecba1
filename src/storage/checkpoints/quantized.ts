/**
 * Quantised matrices in safetensors. The file holds each one's buffer as uint32, and its metadata
 * says what that stands for.
 */

import { isDType } from "../../core/dtype.ts";
import { bufferSpec, parseQuantized } from "../../core/encoding.ts";
import { formatSpec, type KnownSpec, sameSpec } from "../../core/spec.ts";
import { asStatus } from "../../core/status.ts";
import { damaged, parsing } from "../damage.ts";
import {
  blamed,
  type Contents,
  claimedShape,
  type Metadata,
  type NumbersToSave,
  type StoredTensor,
} from "./checkpoint.ts";

const keyOf = (name: string): string => `tensorwire.quantized:${name}`;

/** What takes its place in the file. */
export const asStored = (tensor: NumbersToSave): NumbersToSave =>
  tensor.quantized ? { ...tensor.quantized, name: tensor.name } : tensor;

export function withNotes(
  tensors: readonly NumbersToSave[],
  metadata: Metadata | undefined,
): Metadata | undefined {
  const notes = tensors.flatMap(({ name, dtype, shape, quantized }) =>
    quantized ? [[keyOf(name), JSON.stringify({ dtype, shape, ...quantized.encoding })]] : [],
  );
  return notes.length > 0 ? { ...metadata, ...Object.fromEntries(notes) } : metadata;
}

function described(words: StoredTensor, note: string): StoredTensor {
  const fields = Object(parsing("its quantisation", () => JSON.parse(note)));
  if (!isDType(fields.dtype)) throw damaged("its quantisation has no dtype");
  const spec = { dtype: fields.dtype, shape: claimedShape(fields.shape) };
  try {
    const encoding = parseQuantized(fields, spec);
    if (sameSpec(bufferSpec(spec, encoding), words as KnownSpec))
      return { ...words, ...spec, encoding };
  } catch (error) {
    throw damaged(asStatus(error).message);
  }
  throw damaged(`its words do not hold a quantised ${formatSpec(spec)}`);
}

/** Gives the quantised tensors their own dtypes and shapes, and takes their notes out. */
export function withoutNotes(stored: readonly StoredTensor[], metadata: Metadata): Contents {
  const rest = new Map(Object.entries(metadata));
  const tensors = stored.map((tensor) => {
    const note = rest.get(keyOf(tensor.name));
    rest.delete(keyOf(tensor.name));
    return note ? blamed(tensor.uri, tensor.name, () => described(tensor, note)) : tensor;
  });
  return { tensors, metadata: Object.fromEntries(rest) };
}
