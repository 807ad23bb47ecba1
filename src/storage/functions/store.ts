/** One tenant's published functions: a folder for each name, with a file for each version. */

import { LRUCache } from "lru-cache";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { Tensor } from "../../ops/context.ts";
import type { TracedFunction } from "../../ops/function.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { Reader } from "../../runtime/reader.ts";
import { suggesting } from "../checkpoints/checkpoint.ts";
import type { Volume } from "../files/volume.ts";
import { type Definition, type Description, define, writeFunction } from "./format.ts";

const home = ".tensorwire/functions";
const versionFile = /^([1-9]\d{0,8})\.twfn$/;
/** An empty file that outlives the versions, so that no number is given out twice. */
const markFile = /^([1-9]\d{0,8})\.last$/;
const lastVersion = 999_999_999;

/** Another server on the same storage may publish too, and is seen within this time. */
const indexMs = 1000;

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

/** Ascending. */
const numbersIn = (files: readonly string[], pattern: RegExp): number[] =>
  files.flatMap((file) => Number(pattern.exec(file)?.[1]) || []).sort((a, b) => a - b);

/** The highest number that the name has ever had, or 0. */
const highestIn = (files: readonly string[]): number =>
  Math.max(...[versionFile, markFile].map((pattern) => numbersIn(files, pattern).at(-1) ?? 0));

async function mark(
  volume: Volume,
  name: string,
  files: readonly string[],
  highest: number,
): Promise<void> {
  const [marks, markOf] = [
    numbersIn(files, markFile),
    (version: number) => `${folderOf(name)}/${version}.last`,
  ];
  if (!marks.includes(highest)) await volume.writing(markOf(highest), async () => {});
  for (const old of marks) if (old < highest) await volume.remove(markOf(old)).catch(() => {});
}

export function definitionOf(
  { graph, arity, environment }: TracedFunction,
  how: Description,
): Definition {
  if (environment.assigned > 0)
    throw invalid(
      "a published function cannot assign to a Variable, as an optimiser or a random draw with no seed does; put a module in eval mode first",
    );
  const definition = define(graph, how);
  if (definition.inputNames.length !== arity) throw invalid(`inputs must have ${arity} names`);
  return definition;
}

/** New references to what it has captured, and to the values that its variables have now. */
export const weightsOf = (eager: EagerContext, { environment }: TracedFunction): Tensor[] =>
  environment.members.map((member) =>
    member instanceof Tensor ? member.retain() : eager.read(member),
  );

export class FunctionStore {
  onChange = (): void => {};
  private readonly index = new LRUCache<string, StoredVersion>({ max: 1024, ttl: indexMs });
  private changes = 0;

  constructor(
    readonly files: Volume,
    /** Names that the server answers to before it looks here. */
    private readonly reserved: ReadonlySet<string> = new Set(),
  ) {}

  /** Each name that has a version, with its versions. */
  async list(): Promise<{ name: string; versions: number[] }[]> {
    const entries = [];
    for (const name of await this.files.list(home).catch(noneIfMissing)) {
      // A stray file is no function.
      const files = await this.filesOf(name).catch((error: StatusError) => {
        if (error.code === "UNAVAILABLE") throw error;
        return [];
      });
      entries.push({ name, versions: numbersIn(files, versionFile) });
    }
    return entries.filter(({ versions }) => versions.length > 0);
  }

  /** By default, the latest. */
  async find(name: string, wanted?: number): Promise<StoredVersion> {
    const key = `${name} ${wanted}`;
    const known = this.index.get(key);
    if (known) return known;
    const { changes } = this;
    const [version] = (await this.existing(name, wanted))
      .filter((each) => each === (wanted ?? each))
      .slice(-1);
    const uri = await this.files.resolve(fileOf(name, version));
    const found = { version, uri, signature: (await this.files.stat(uri)).signature };
    if (changes === this.changes) this.index.set(key, found);
    return found;
  }

  /** Stores the function with the values that its variables have now. Gives the new version. */
  async publish(
    eager: EagerContext,
    name: string,
    traced: TracedFunction,
    definition: Definition,
    overwrite: boolean,
  ): Promise<number> {
    folderOf(name);
    if (this.reserved.has(name))
      throw new StatusError("ALREADY_EXISTS", `${quote(name)} is one of the server's own models`);
    const held = weightsOf(eager, traced);
    const readers: Reader[] = [];
    try {
      await eager.sync();
      for (const weight of held) readers.push(await Reader.of(eager, weight));
      const encodings = readers.map(({ quantized }) => quantized?.encoding);
      const weights = readers.map((reader) => reader.quantized ?? reader);
      return await this.changing(name, eager.signal, async (volume, files) => {
        if (numbersIn(files, versionFile).length > 0 && !overwrite)
          throw new StatusError(
            "ALREADY_EXISTS",
            `${quote(name)} is already published; pass overwrite to add a version`,
          );
        const version = highestIn(files) + 1;
        if (version > lastVersion)
          throw new StatusError("RESOURCE_EXHAUSTED", `${quote(name)} has used its last version`);
        await volume.writing(fileOf(name, version), (write) =>
          writeFunction(write, { ...definition, encodings }, weights),
        );
        // In case the file is removed by hand. It is published even if this fails.
        await mark(volume, name, files, version).catch(() => {});
        return version;
      });
    } finally {
      for (const each of [...readers, ...held]) each.release();
    }
  }

  /** One version, or all. Gives the URIs that are gone. */
  async remove(name: string, wanted?: number): Promise<string[]> {
    // A lock would make a folder for a name that has none.
    await this.existing(name, wanted);
    return this.changing(name, undefined, async (volume, files) => {
      const versions = await this.existing(name, wanted);
      await mark(volume, name, files, highestIn(files));
      const uris = [];
      // The oldest goes first, so that no caller falls back to it.
      for (const version of wanted === undefined ? versions : [wanted]) {
        uris.push(await volume.resolve(fileOf(name, version)));
        await volume.remove(fileOf(name, version));
      }
      return uris;
    });
  }

  private async filesOf(name: string): Promise<string[]> {
    return this.files.list(folderOf(name)).catch(noneIfMissing);
  }

  private async existing(name: string, wanted: number | undefined): Promise<number[]> {
    const versions = numbersIn(await this.filesOf(name), versionFile);
    if (versions.length === 0) {
      const names = await this.files.list(home).catch(noneIfMissing);
      throw noSuchFunction(
        name,
        names.filter((other) => other !== name),
      );
    }
    if (wanted === undefined || versions.includes(wanted)) return versions;
    throw new StatusError(
      "NOT_FOUND",
      `${quote(name)} has no version ${wanted}; its latest is ${versions.at(-1)}`,
    );
  }

  /** One at a time over all servers, so that each version has one writer. */
  private changing<T>(
    name: string,
    signal: AbortSignal | undefined,
    change: (volume: Volume, files: readonly string[]) => Promise<T>,
  ): Promise<T> {
    return this.files
      .locking(`${folderOf(name)}/versions`, signal, async (volume) =>
        change(volume, await this.filesOf(name)),
      )
      .finally(() => {
        this.index.clear();
        this.changes++;
        this.onChange();
      });
  }
}
