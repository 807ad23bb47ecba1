/** Finds a published function for a caller, and keeps its weights in memory for a while. */

import { LRUCache } from "lru-cache";
import { Counted, releaseAll } from "../../core/counted.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import type { TracedFunction } from "../../ops/function.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { allocate } from "../../runtime/transfer.ts";
import { readDefinition, readHeader, readWeights } from "../../storage/functions/format.ts";
import {
  definitionOf,
  noSuchFunction,
  type StoredVersion,
  weightsOf,
} from "../../storage/functions/store.ts";
import type { TextOptions } from "../../storage/functions/text-options.ts";
import { requireModestGraph } from "../session/graph-size.ts";
import type { Sessions } from "../session/sessions.ts";
import type { Tenant } from "../tenants/tenant.ts";
import { Published } from "./function.ts";

const idleMs = 10 * 60 * 1000;
const mostLoaded = 256;

/** What `provide` needs to know beside the function. */
export interface Provision {
  /** The names of its arguments, and of its results. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly text?: TextOptions;
}

export interface Entry {
  readonly name: string;
  readonly versions: readonly number[];
}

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
    private readonly tenantNamed: (name: string) => Tenant | undefined,
    private readonly mostGraphOps: number,
    /** It adds those that it provides, which tenants then cannot publish. */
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
    { inputs, outputs, text }: Provision,
  ): Promise<void> {
    if (!/^\w[\w./-]{0,99}$/.test(name))
      throw invalid(
        `a model's name has up to 100 letters, digits and any of _ . - /, got ${quote(name)}`,
      );
    if (this.provided.has(name))
      throw new StatusError("ALREADY_EXISTS", `two models are named ${quote(name)}`);
    const fields = Object.fromEntries(outputs.map((output, at) => [output, at]));
    const definition = definitionOf(traced, { inputs, outputs: { fields }, shared: true, text });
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
    const own = (await functions.list()).filter(({ name }) => !this.provided.has(name));
    return [...[...this.provided.keys()].map((name) => ({ name, versions: [1] })), ...own];
  }

  /** Whether the latest version of a function that `list` gave has a tokenizer. It loads no weights. */
  async takesText({ functions }: Tenant, name: string): Promise<boolean> {
    const provided = this.provided.get(name);
    if (provided) return provided.tokenizer !== undefined;
    const { uri } = await functions.find(name);
    return Boolean((await functions.files.reading(uri, readHeader)).text);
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
    const provided = this.provided.get(name);
    if (provided && (version ?? 1) === 1) return use(provided);
    if (provided) throw new StatusError("NOT_FOUND", `${quote(name)} has only version 1`);
    const cut = name.indexOf(":");
    const owner = cut < 0 ? caller : this.tenantNamed(name.slice(0, cut).toLowerCase());
    if (!owner) throw noSuchFunction(name);
    const finding = owner.functions.find(name.slice(cut + 1), version);
    const stored = owner === caller ? await finding : await this.ifShared(owner, finding, name);
    const loading = this.loadingOf(owner, stored).retain();
    try {
      const published = await loading.published;
      if (owner !== caller && !published.definition.shared) throw noSuchFunction(name);
      return await use(published);
    } finally {
      loading.release();
    }
  }

  async remove({ functions }: Tenant, name: string, version: number | undefined): Promise<void> {
    if (this.provided.has(name))
      throw new StatusError(
        "PERMISSION_DENIED",
        `${quote(name)} is one of the server's own models`,
      );
    for (const uri of await functions.remove(name, version)) this.loaded.delete(uri);
  }

  /** Another tenant learns nothing, and spends none of the owner's memory, unless it is shared. */
  private async ifShared(
    owner: Tenant,
    finding: Promise<StoredVersion>,
    name: string,
  ): Promise<StoredVersion> {
    try {
      const stored = await finding;
      const known = this.loaded.peek(stored.uri);
      const loaded =
        known?.signature === stored.signature ? await known.published.catch(() => null) : null;
      const { shared } =
        loaded?.definition ?? (await owner.functions.files.reading(stored.uri, readHeader));
      if (shared === true) return stored;
    } catch (error) {
      if ((error as StatusError).code === "UNAVAILABLE")
        throw noSuchFunction(name).within("its storage is unavailable");
    }
    throw noSuchFunction(name);
  }

  private loadingOf(owner: Tenant, stored: StoredVersion): Loading {
    const { uri, signature } = stored;
    const known = this.loaded.get(uri);
    if (known?.signature === signature) return known;
    const published = this.load(owner, stored).catch((error: StatusError) => {
      // Most likely the room is taken by versions that this one replaces.
      if (error.reason !== "memory_limit") throw error;
      return this.loadAfterEvicting(owner, stored);
    });
    const loading = new Loading(signature, published);
    published.catch(() => this.loaded.peek(uri) === loading && this.loaded.delete(uri));
    this.loaded.set(uri, loading);
    return loading;
  }

  private async loadAfterEvicting(owner: Tenant, stored: StoredVersion): Promise<Published> {
    const home = (await owner.functions.files.resolve("")).replace(/\/?$/, "/");
    for (const uri of [...this.loaded.keys()]) {
      if (uri !== stored.uri && uri.startsWith(home)) this.loaded.delete(uri);
    }
    return this.load(owner, stored);
  }

  private load(owner: Tenant, { uri, version }: StoredVersion): Promise<Published> {
    return owner.functions.files.reading(uri, async (file) => {
      const header = await readHeader(file);
      const definition = await readDefinition(file, header, (graph) =>
        requireModestGraph(graph, this.mostGraphOps),
      );
      const context = this.sessions.newContext(owner, "float32");
      const weights: Handle[] = [];
      try {
        await readWeights(file, header, definition, (spec) => {
          const [weight, { buffer }] = allocate(context, spec);
          weights.push(weight);
          return buffer;
        });
        return new Published(version, definition, weights, context.account);
      } catch (error) {
        releaseAll(weights);
        throw error;
      }
    });
  }
}
