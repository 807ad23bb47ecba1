/** One tenant's published functions: a folder for each name, with a file for each version. */

import { LRUCache } from "lru-cache";
import { HostTensor } from "../../core/host-tensor.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { Tensor } from "../../ops/context.ts";
import type { TracedFunction } from "../../ops/function.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { Storage } from "../../runtime/memory-account.ts";
import { suggesting } from "../checkpoints/checkpoint.ts";
import type { Volume } from "../files/volume.ts";
import { define, writeFunction } from "./format.ts";

const home = ".tensorwire/functions";
const versionFile = /^([1-9]\d{0,8})\.twfn$/;

/** Another server on the same storage may publish too, and is seen within this time. */
const indexMs = 1000;

export interface Publication {
  readonly inputs: unknown;
  readonly outputs: unknown;
  readonly overwrite: boolean;
  readonly shared: boolean;
}

export interface StoredVersion {
  readonly version: number;
  readonly uri: string;
  readonly signature: string;
}

function folderOf(name: string): string {
  if (/^[a-z0-9_][\w.-]{0,99}$/i.test(name)) return `${home}/${name}`;
  throw invalid(
    `a function's name has up to 100 letters, digits and any of _ . -, got ${quote(name)}`,
  );
}

const fileOf = (name: string, version: number): string => `${folderOf(name)}/${version}.twfn`;

export const noSuchFunction = (name: string, others: readonly string[] = []): StatusError =>
  new StatusError(
    "NOT_FOUND",
    `no function is published as ${quote(name)}${suggesting(name, others) || "; GET /v1/functions lists yours"}`,
  );

function noneIfMissing(error: StatusError): string[] {
  if (error.code === "NOT_FOUND") return [];
  throw error;
}

export class FunctionStore {
  private readonly index = new LRUCache<string, StoredVersion>({ max: 1024, ttl: indexMs });
  private lastChange: Promise<unknown> = Promise.resolve();

  constructor(readonly files: Volume) {}

  async names(): Promise<string[]> {
    return this.files.list(home).catch(noneIfMissing);
  }

  /** Ascending. */
  async versions(name: string): Promise<number[]> {
    const files = await this.files.list(folderOf(name)).catch(noneIfMissing);
    return files.flatMap((file) => Number(versionFile.exec(file)?.[1]) || []).sort((a, b) => a - b);
  }

  /** By default, the latest. */
  async find(name: string, wanted?: number): Promise<StoredVersion> {
    const key = `${name} ${wanted}`;
    const known = this.index.get(key);
    if (known) return known;
    const { lastChange } = this;
    const [version] = (await this.existing(name, wanted))
      .filter((each) => each === (wanted ?? each))
      .slice(-1);
    const uri = await this.files.resolve(fileOf(name, version));
    const found = { version, uri, signature: (await this.files.stat(uri)).signature };
    if (lastChange === this.lastChange) this.index.set(key, found);
    return found;
  }

  /** Stores the function with the values that its variables have now. Gives the new version. */
  async publish(
    eager: EagerContext,
    name: string,
    traced: TracedFunction,
    how: Publication,
  ): Promise<number> {
    const { graph, arity, environment } = traced;
    folderOf(name);
    if (environment.assigned > 0)
      throw invalid(
        "a published function cannot assign to a Variable, as an optimiser or a random draw with no seed does",
      );
    const definition = define(graph, how.inputs, how.outputs, how.shared);
    if (definition.inputNames.length !== arity) throw invalid(`inputs must have ${arity} names`);
    const held = environment.members.map((member) =>
      member instanceof Tensor ? member.retain() : eager.read(member),
    );
    try {
      await eager.sync();
      const contents = await Promise.all(held.map((weight) => eager.contentsOf(weight)));
      const weights = contents.map((each, at) =>
        each instanceof Storage
          ? each.buffer
          : { read: async () => HostTensor.of(held[at].dtype, [], [each]).bytes },
      );
      return await this.changing(async () => {
        const latest = (await this.versions(name)).at(-1) ?? 0;
        if (latest > 0 && !how.overwrite)
          throw new StatusError(
            "ALREADY_EXISTS",
            `${quote(name)} is already published; pass overwrite to add a version`,
          );
        await this.files.writing(fileOf(name, latest + 1), (write) =>
          writeFunction(write, definition, weights),
        );
        return latest + 1;
      });
    } finally {
      for (const weight of held) weight.release();
    }
  }

  /** One version, or all. Gives the URIs that are gone. */
  remove(name: string, wanted?: number): Promise<string[]> {
    return this.changing(async () => {
      const versions = await this.existing(name, wanted);
      if (versions.length > 1 && wanted === versions.at(-1)) {
        const message =
          "the latest version goes only with all the others, or its number would be used again";
        throw new StatusError("FAILED_PRECONDITION", message);
      }
      const doomed = wanted === undefined ? versions : [wanted];
      const uris = await Promise.all(
        doomed.map((version) => this.files.resolve(fileOf(name, version))),
      );
      for (const uri of uris) await this.files.remove(uri);
      if (doomed.length === versions.length)
        await this.files.remove(folderOf(name)).catch(() => {});
      return uris;
    });
  }

  private async existing(name: string, wanted: number | undefined): Promise<number[]> {
    const versions = await this.versions(name);
    if (versions.length === 0)
      throw noSuchFunction(
        name,
        (await this.names()).filter((other) => other !== name),
      );
    if (wanted === undefined || versions.includes(wanted)) return versions;
    throw new StatusError(
      "NOT_FOUND",
      `${quote(name)} has no version ${wanted}; its latest is ${versions.at(-1)}`,
    );
  }

  /** One at a time, so that each version has one writer. */
  private changing<T>(change: () => Promise<T>): Promise<T> {
    const done = this.lastChange.then(change).finally(() => {
      this.index.clear();
      this.lastChange = this.lastChange.then();
    });
    this.lastChange = done.catch(() => {});
    return done;
  }
}
