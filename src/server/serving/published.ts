/** Finds a published function for a caller, keeps its weights in memory for a while, and runs it. */

import { LRUCache } from "lru-cache";
import { Counted, releaseAll } from "../../core/counted.ts";
import type { HostTensor } from "../../core/host-tensor.ts";
import { shapesAgree } from "../../core/shape.ts";
import { formatSpec, type KnownSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid, type StatusError } from "../../core/status.ts";
import { namedSizes } from "../../ops/arguments.ts";
import type { Tensor } from "../../ops/context.ts";
import type { Computed } from "../../runtime/delegate.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { interpreterOf } from "../../runtime/interpreter.ts";
import { allocate, download, upload } from "../../runtime/transfer.ts";
import {
  type Definition,
  readDefinition,
  readHeader,
  readWeights,
} from "../../storage/functions/format.ts";
import { noSuchFunction, type StoredVersion } from "../../storage/functions/store.ts";
import { requireModestGraph } from "../session/graph-size.ts";
import type { Sessions } from "../session/sessions.ts";
import { requireInline } from "../session/state.ts";
import type { Tenant } from "../tenants/tenant.ts";

const idleMs = 10 * 60 * 1000;
const mostLoaded = 256;

/** Its weights count against its owner's memory, and each call's tensors against the caller's. */
export class Published extends Counted {
  readonly inputs: readonly (TensorSpec & { readonly name: string })[];
  readonly outputs: readonly TensorSpec[];

  constructor(
    readonly version: number,
    readonly definition: Definition,
    private readonly weights: readonly Handle[],
  ) {
    super();
    const { graph, inputNames } = definition;
    this.inputs = inputNames.map((name, at) => ({ name, ...graph.parameters[at] }));
    this.outputs = graph.outputSpecs();
  }

  async call(context: EagerContext, given: readonly HostTensor[]): Promise<HostTensor[]> {
    for (const [at, spec] of this.inputs.entries()) {
      if (given[at].dtype === spec.dtype && shapesAgree(given[at].shape, spec.shape)) continue;
      throw invalid(`${spec.name}: must be ${formatSpec(spec)}, got ${formatSpec(given[at])}`);
    }
    namedSizes(this.inputs, given, (at) => this.inputs[at].name);
    const held: Tensor[] = [];
    try {
      for (const input of given) held.push(upload(context, input));
      for (const weight of this.weights)
        held.push(context.alias(weight as Computed, weight.device));
      const outputs = await interpreterOf(context).call(this.definition.graph, [...held]);
      for (const output of outputs) held.push(output);
      requireInline(outputs as readonly TensorSpec[] as KnownSpec[]);
      return await Promise.all(outputs.map((output) => download(context, output)));
    } finally {
      releaseAll(held);
    }
  }

  protected override dispose(): void {
    releaseAll(this.weights);
  }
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
  ) {}

  /** `name` is the caller's own, or `TENANT:NAME` for one that another has shared. */
  async using<T>(
    caller: Tenant,
    name: string,
    version: number | undefined,
    use: (found: Published) => T | Promise<T>,
  ): Promise<T> {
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
        return new Published(version, definition, weights);
      } catch (error) {
        releaseAll(weights);
        throw error;
      }
    });
  }
}
