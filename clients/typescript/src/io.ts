/** Checkpoints in the server's storage. `docs/storage.md` has the formats. */

import { scopedDevice } from "./device-scope.ts";
import { sessionOf } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { isContainer, leavesOf, mapPlain, pathsOf } from "./nest.ts";
import { byName, Tree } from "./nn/tree.ts";
import { currentScope, owned, resuming } from "./scope.ts";
import { defaultSession } from "./session.ts";
import { type Spec, specOf } from "./spec.ts";
import { Tensor } from "./tensor.ts";
import type { WaitOptions } from "./wire/channel.ts";

export interface LoadOptions extends WaitOptions {
  /** By default, all. */
  readonly names?: readonly string[];
  /** An entry that no tensor can hold, such as a string, is an error unless it is left out. */
  readonly exclude?: readonly string[];
}

export interface SaveOptions extends WaitOptions {
  /** By default, that of the extension. */
  readonly format?: "tensorflow" | "safetensors" | "npz" | "npy";
  /** For the `__metadata__` of safetensors. */
  readonly metadata?: Readonly<Record<string, string>>;
}

interface Listing {
  readonly uri: string;
  readonly listing: number;
  readonly names: readonly string[];
  readonly metadata: Record<string, string>;
}

/** The `__metadata__` of a safetensors file. */
export function metadata(uri: string, options: WaitOptions = {}): Promise<Record<string, string>> {
  const listed = defaultSession().channel.ask<Listing>({ command: ["inspect", uri] }, options);
  return resuming(listed.then((found) => found.metadata));
}

/** The tensors of a file, or of a TensorFlow checkpoint's prefix or folder, by name. */
export function load(uri: string, options: LoadOptions = {}): Promise<Record<string, Tensor>> {
  const [session, device, owner] = [defaultSession(), scopedDevice() ?? null, currentScope()];
  const { channel } = session;
  const loadListed = async (found: Listing) => {
    const names = [...new Set(options.names ?? found.names)].filter(
      (x) => !options.exclude?.includes(x),
    );
    const first = channel.reserveIds(names.length);
    const command = ["load", first, found.uri, names, { listing: found.listing, device }];
    const specs = await channel.ask<Spec[]>({ command }, options).catch((error) => {
      for (const at of names.keys()) channel.free(first + at);
      throw error;
    });
    const made = specs.map((x, at) => new Tensor(session, first + at, { spec: specOf(x) }));
    return Object.fromEntries(names.map((name, at) => [name, owned(made[at], owner)]));
  };
  return resuming(channel.ask<Listing>({ command: ["inspect", uri] }, options).then(loadListed));
}

/**
 * Saves a nest all at once or not at all, with keys joined by slashes. Of a module it saves all the
 * variables. Gives the URI in full.
 */
export function save(uri: string, nest: object, options: SaveOptions = {}): Promise<string> {
  const tensors = mapPlain(nest, (x) => (isContainer(x) ? byName(new Tree(x).distinct) : x));
  const names = pathsOf(tensors).map((path) => (path.length > 0 ? path.join("/") : "arr_0"));
  const leaves = leavesOf(tensors).map((leaf, at) => {
    if (leaf instanceof Tensor) return leaf;
    throw invalid(`save: ${JSON.stringify(names[at])} is not a tensor; make one with asarray`);
  });
  const session = sessionOf(leaves);
  const { format = null, metadata = null } = options;
  const send = () => {
    const pairs = leaves.map((tensor, at) => [names[at], tensor.idIn(session, "save")]);
    return session.channel.ask<string>(
      { command: ["save", uri, pairs, { format, metadata }] },
      options,
    );
  };
  // A step that failed unnoticed must not replace a good checkpoint.
  return resuming(session.sync(options).then(send));
}
