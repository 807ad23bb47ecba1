/** A matrix that lies packed or quantised; see `core/encoding.ts`. */

import { LRUCache } from "lru-cache";
import { makePlan } from "../compiler/bind.ts";
import { finished, parameterOf } from "../compiler/lower.ts";
import type { Encoding } from "../core/encoding.ts";
import type { KnownSpec } from "../core/spec.ts";
import type { Device, Executable } from "../devices/device.ts";
import { PrimitiveBuilder } from "../ir/builder.ts";
import { encoded } from "../ir/encoded/encode.ts";
import { Arranged, type Computed } from "./delegate.ts";
import type { MemoryAccount, Storage } from "./memory-account.ts";
import { runOnce } from "./planning/evaluate.ts";
import type { RunContext } from "./run-context.ts";

export class Encoded extends Arranged {
  /** Equal for equal encodings. */
  readonly key: string;

  constructor(
    storage: Storage,
    readonly encoding: Encoding,
  ) {
    super(storage);
    this.key = `${encoding.axis}${Object.values(encoding.quantization ?? {})}`;
  }

  copyOut(value: Computed, { signal }: RunContext): Promise<Storage> {
    return recoded(this, value, undefined, signal);
  }
}

const executables = new WeakMap<Device, LRUCache<string, Executable>>();

async function recoder(
  device: Device,
  { dtype, shape }: KnownSpec,
  from: Encoding | undefined,
  to: Encoding | undefined,
): Promise<Executable> {
  const known = executables.get(device) ?? new LRUCache({ max: 256 });
  executables.set(device, known);
  const key = JSON.stringify([dtype, shape, from, to]);
  const found = known.get(key);
  if (found) return found;
  const p = new PrimitiveBuilder();
  const x = parameterOf(p, 0, { dtype, shape }, from);
  // A packed matrix is only copied, which the generic kernels do with nothing to compile.
  const fuse = from?.quantization !== undefined;
  const executable = await device.load(
    makePlan(finished(p, [to ? encoded(p, x, to) : x]), { fuse }),
  );
  known.set(key, executable);
  return executable;
}

/** A new buffer with the matrix in another encoding, or dense. It is charged to the old one's owner. */
export async function recoded(
  contents: Storage | Encoded,
  spec: KnownSpec,
  to: Encoding | undefined,
  signal: AbortSignal,
): Promise<Storage> {
  const isEncoded = contents instanceof Encoded;
  const storage = (isEncoded ? contents.storage : contents).retain();
  try {
    const [{ device, buffer }, account] = [storage, storage.account as MemoryAccount];
    const executable = await recoder(device, spec, isEncoded ? contents.encoding : undefined, to);
    // Nobody asked for packing, so it must not be why there is no room.
    const mayOverdraw = isEncoded && !contents.encoding.quantization;
    const [result] = await runOnce(executable, [buffer], { device, account, signal, mayOverdraw });
    return result;
  } finally {
    storage.release();
  }
}
