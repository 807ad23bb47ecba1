/** A GPU's kernels: found among those loaded, then on disk, or else compiled in batches. */

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import type { DiskCache } from "../disk-cache.ts";
import { prelude, renderKernel } from "./cuda-c.ts";
import { word } from "./native/library.ts";
import type { Compiler } from "./native/nvrtc.ts";
import type { KernelLaunch } from "./steps.ts";
import type { Stream } from "./stream.ts";

/** Each batch is a module to load, and may need a process of its own. */
const leastInBatch = 6;

interface Source {
  readonly symbol: string;
  readonly text: string;
  /** Its name in the disk cache. */
  readonly key: string;
}

export class Modules {
  compiled = 0;
  private readonly functions = new Map<string, bigint>();
  /** By the hash of the image, as a cached batch is found once for each of its kernels. */
  private readonly modules = new Map<string, bigint>();
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly stream: Stream,
    private readonly compiler: Compiler,
    private readonly disk: DiskCache,
  ) {}

  /** The `CUfunction` of a kernel that has been required. */
  functionOf({ symbol }: KernelLaunch): bigint {
    return this.functions.get(symbol) as bigint;
  }

  /** Gives a promise if some are not loaded. Plans take turns, so none is compiled twice. */
  require(launches: readonly KernelLaunch[]): Promise<void> | undefined {
    const missing = () => launches.filter(({ symbol }) => !this.functions.has(symbol));
    if (missing().length === 0) return undefined;
    const done = this.last.then(() => this.obtain(missing()));
    this.last = done.catch(() => {});
    return done;
  }

  private async obtain(launches: readonly KernelLaunch[]): Promise<void> {
    const uncached: Source[] = [];
    for (const [symbol, launch] of new Map(launches.map((each) => [each.symbol, each]))) {
      const text = renderKernel(symbol, launch);
      const source = {
        symbol,
        text,
        key: `cuda-${hashOf(this.compiler.identity + prelude + text)}`,
      };
      const path = this.disk.find(source.key);
      // Another server that shares the folder may have pruned it just now.
      const image = path && (await readFile(path).catch(() => undefined));
      if (image) await this.load(image, [source]);
      else uncached.push(source);
    }
    const count = Math.min(availableParallelism(), Math.ceil(uncached.length / leastInBatch));
    const batches = Array.from({ length: count }, (_, batch) =>
      uncached.filter((_, at) => at % count === batch),
    );
    await Promise.all(batches.map((batch) => this.compile(batch)));
  }

  private async compile(batch: readonly Source[]): Promise<void> {
    const source = [prelude, ...batch.map(({ text }) => text)].join("\n");
    const image = await this.disk.store(
      batch.map(({ key }) => key),
      (path) => this.compiler.compile(source, path),
      (path) => readFileSync(path),
    );
    this.compiled += batch.length;
    await this.load(image, batch);
  }

  /** Loading may wait for running kernels, so it takes a turn, when there are none. */
  private load(image: Buffer, sources: readonly Source[]): Promise<void> {
    return this.stream.inTurn(async () => {
      const { driver } = this.stream;
      const hash = hashOf(image);
      const module = this.modules.get(hash) ?? word((out) => driver.cuModuleLoadData(out, image));
      this.modules.set(hash, module);
      for (const { symbol } of sources)
        this.functions.set(
          symbol,
          word((out) => driver.cuModuleGetFunction(out, module, symbol)),
        );
    });
  }
}

function hashOf(data: string | Buffer): string {
  return createHash("sha256").update(data).digest("hex").slice(0, 40);
}
