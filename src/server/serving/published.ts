/** Finds a published function for a caller, and keeps its weights in memory for a while. */

import { LRUCache } from "lru-cache";
import { Counted, releaseAll } from "../../core/counted.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import type { TracedFunction } from "../../ops/function.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { allocate } from "../../runtime/transfer.ts";
import type { OpenFile } from "../../storage/files/file.ts";
import {
  type Definition,
  readDefinition,
  readHeader,
  readWeights,
} from "../../storage/functions/format.ts";
import { definitionOf, type StoredVersion, weightsOf } from "../../storage/functions/store.ts";
import type { TextOptions } from "../../storage/functions/text-options.ts";
import { requireModestGraph } from "../session/graph-size.ts";
import type { Sessions } from "../session/sessions.ts";
import type { Tenant } from "../tenants/tenant.ts";
import { Published } from "./function.ts";
import { type Shelf, shelfOf } from "./shared.ts";

const idleMs = 10 * 60 * 1000;
const mostLoaded = 256;

/** What `provide` needs to know beside the function. */
export interface Provision {
  /** The names of its arguments, and of its results. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly text?: TextOptions;
}

export function definitionFor(
  traced: TracedFunction,
  { inputs, outputs, text }: Provision,
): Definition {
  const fields = Object.fromEntries(outputs.map((output, at) => [output, at]));
  return definitionOf(traced, { inputs, outputs: { fields }, shared: true, text });
}

export interface Entry {
  readonly name: string;
  readonly versions: readonly number[];
}

type Open = () => Promise<OpenFile>;

const keyOf = ({ name }: Tenant, uri: string): string => `${name} ${uri}`;

/** Once it has left the cache, the last of those who waited for it frees it. */
class Loading extends Counted {
  constructor(
    readonly signature: string,
    readonly published: Promise<Published>,
  ) {
    super();
  }

  protected override dispose(): void {
    void this.published.then(
      (published) => published.release(),
      () => {},
    );
  }
}

export class PublishedFunctions {
  private readonly provided = new Map<string, Published>();
  private readonly loaded = new LRUCache<string, Loading>({
    max: mostLoaded,
    ttl: idleMs,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    dispose: (loading) => loading.release(),
  });

  constructor(
    private readonly sessions: Sessions,
    /** Has other tenants' functions and, for a worker, the server's own. */
    private readonly shared: Shelf,
    private readonly mostGraphOps: number,
    /** The server's own, which tenants cannot publish. It adds those that it provides. */
    private readonly providedNames = new Set<string>(),
  ) {}

  /**
   * Makes a function one of the server's own, which every tenant can call as `name`. Its weights stay
   * in memory, charged to `eager`, and nothing is stored. The caller then releases `traced`.
   */
  async provide(
    eager: EagerContext,
    name: string,
    traced: TracedFunction,
    provision: Provision,
  ): Promise<void> {
    if (!/^\w[\w./-]{0,99}$/.test(name))
      throw invalid(
        `a model's name has up to 100 letters, digits and any of _ . - /, got ${quote(name)}`,
      );
    if (this.provided.has(name))
      throw new StatusError("ALREADY_EXISTS", `two models are named ${quote(name)}`);
    const definition = definitionFor(traced, provision);
    const weights = weightsOf(eager, traced) as Handle[];
    let published: Published | undefined;
    try {
      await eager.sync();
      published = new Published(1, definition, weights, eager.account);
      await published.tokenizer?.settings(eager);
    } catch (error) {
      releaseAll(published ? [published] : weights);
      throw error;
    }
    this.provided.set(name, published);
    this.providedNames.add(name);
  }

  /** The server's own, and then the caller's. */
  async list({ functions }: Tenant): Promise<Entry[]> {
    const own = (await functions.list()).filter(({ name }) => !this.providedNames.has(name));
    return [...[...this.providedNames].map((name) => ({ name, versions: [1] })), ...own];
  }

  /** Whether the latest version of a function that `list` gave has a tokenizer. It loads no weights. */
  async takesText(caller: Tenant, name: string): Promise<boolean> {
    const provided = this.provided.get(name);
    if (provided) return provided.tokenizer !== undefined;
    const shelf = this.shelfFor(caller, name);
    const file = await shelf.open(name, (await shelf.find(name)).version);
    return Boolean((await readHeader(file).finally(() => file.close())).text);
  }

  close(): void {
    releaseAll(this.provided.values());
    this.provided.clear();
    this.loaded.clear();
  }

  /** `name` is the server's or the caller's own, or `TENANT:NAME` for one that another has shared. */
  async using<T>(
    caller: Tenant,
    name: string,
    version: number | undefined,
    use: (found: Published) => T | Promise<T>,
  ): Promise<T> {
    if (this.providedNames.has(name) && (version ?? 1) !== 1)
      throw new StatusError("NOT_FOUND", `${quote(name)} has only version 1`);
    const provided = this.provided.get(name);
    if (provided) return use(provided);
    const shelf = this.shelfFor(caller, name);
    const stored = await shelf.find(name, version);
    const loading = this.loadingOf(caller, stored, () => shelf.open(name, stored.version)).retain();
    try {
      return await use(await loading.published);
    } finally {
      loading.release();
    }
  }

  async remove(owner: Tenant, name: string, version: number | undefined): Promise<void> {
    if (this.providedNames.has(name))
      throw new StatusError(
        "PERMISSION_DENIED",
        `${quote(name)} is one of the server's own models`,
      );
    for (const uri of await owner.functions.remove(name, version))
      this.loaded.delete(keyOf(owner, uri));
  }

  private shelfFor({ name: caller, functions }: Tenant, name: string): Shelf {
    const [own, prefix] = [shelfOf(functions), `${caller}:`];
    if (!name.toLowerCase().startsWith(prefix))
      return name.includes(":") || this.providedNames.has(name) ? this.shared : own;
    return {
      find: (_, version) => own.find(name.slice(prefix.length), version),
      open: (_, version) => own.open(name.slice(prefix.length), version),
    };
  }

  /** Each tenant that calls a function has its own copy, and pays for it. */
  private loadingOf(caller: Tenant, stored: StoredVersion, open: Open): Loading {
    const key = keyOf(caller, stored.uri);
    const known = this.loaded.get(key);
    if (known?.signature === stored.signature) return known;
    const published = this.load(caller, stored, open).catch((error: StatusError) => {
      if (error.reason !== "memory_limit") throw error;
      // Most likely the room is taken by versions that this one replaces.
      for (const other of [...this.loaded.keys()])
        if (other !== key && other.startsWith(keyOf(caller, ""))) this.loaded.delete(other);
      return this.load(caller, stored, open);
    });
    const loading = new Loading(stored.signature, published);
    published.catch(() => this.loaded.peek(key) === loading && this.loaded.delete(key));
    this.loaded.set(key, loading);
    return loading;
  }

  private async load(caller: Tenant, { version }: StoredVersion, open: Open): Promise<Published> {
    const file = await open();
    const context = this.sessions.newContext(caller, "float32");
    const weights: Handle[] = [];
    try {
      const header = await readHeader(file);
      const definition = await readDefinition(file, header, (graph) =>
        requireModestGraph(graph, this.mostGraphOps),
      );
      await readWeights(file, header, definition, (spec) => {
        const [weight, { buffer }] = allocate(context, spec);
        weights.push(weight);
        return buffer;
      });
      return new Published(version, definition, weights, context.account);
    } catch (error) {
      releaseAll(weights);
      throw error;
    } finally {
      await file.close();
    }
  }
}
