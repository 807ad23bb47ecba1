/** Loads a library from its bindings. No caller sees a return code: a failure is always thrown. */

import koffi, { type LibraryHandle } from "koffi";
import { StatusError } from "../../../core/status.ts";
import { type Bindings, driverBindings, types } from "./bindings.ts";

/** Addresses and handles are bigints, and a function gives its results through typed arrays. */
type Argument = number | bigint | string | readonly string[] | ArrayBufferView | null;

export type Library<B extends Bindings> = Record<
  keyof B["functions"],
  (...args: Argument[]) => void
>;

export class CudaError extends StatusError {
  constructor(
    fn: string,
    readonly status: number,
    name: string,
    outOfMemory: boolean,
  ) {
    const code = outOfMemory ? "RESOURCE_EXHAUSTED" : "INTERNAL";
    super(code, `${fn} failed with ${name}`, outOfMemory ? "memory_limit" : undefined);
  }
}

function koffiType(spelled: string): string {
  if (spelled === "const char *") return "str";
  if (spelled === "const char *const *") return "const char **";
  if (spelled.endsWith("*")) return "void *";
  return types[spelled as keyof typeof types] ?? spelled;
}

function hasSymbol(library: LibraryHandle, symbol: string): boolean {
  try {
    library.symbol(symbol);
    return true;
  } catch {
    return false;
  }
}

export function load<B extends Bindings>(
  bindings: B,
  file: string,
  nameOf = (status: number) => `${bindings.status} ${status}`,
): Library<B> {
  let library: LibraryHandle;
  try {
    library = koffi.load(file);
  } catch (error) {
    throw new StatusError("UNAVAILABLE", `cannot load ${file} (${(error as Error).message})`);
  }
  const bound = Object.entries(bindings.functions).map(([name, parameters]) => {
    const successor = bindings.successors?.[name];
    const symbol = successor && hasSymbol(library, successor) ? successor : name;
    const fn = library.func(symbol, "int", parameters.split(/,\s*/).map(koffiType));
    const checked = (...args: Argument[]) => {
      const status: number = fn(...args);
      if (status !== 0)
        throw new CudaError(name, status, nameOf(status), status === bindings.outOfMemory);
    };
    return [name, checked];
  });
  return Object.fromEntries(bound);
}

/** The handle, address or size that a function writes through a pointer. */
export function word(call: (out: BigUint64Array) => void): bigint {
  const out = new BigUint64Array(1);
  call(out);
  return out[0];
}

export function int(call: (out: Int32Array) => void): number {
  const out = new Int32Array(1);
  call(out);
  return out[0];
}

export const textOf = (bytes: Buffer): string => bytes.toString().split("\0")[0];

export type Driver = Library<typeof driverBindings>;

export function loadDriver(file: string): Driver {
  const { cuGetErrorName } = driverBindings.functions;
  const names = load({ ...driverBindings, functions: { cuGetErrorName } }, file);
  return load(driverBindings, file, (status) => {
    try {
      return koffi.decode(
        word((out) => names.cuGetErrorName(status, out)),
        "char",
        -1,
      );
    } catch {
      return `CUresult ${status}`;
    }
  });
}
