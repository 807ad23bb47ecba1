/** A published function in memory. Concurrent calls of it share a run where its graph allows. */

import { LRUCache } from "lru-cache";
import { Counted, releaseAll } from "../../core/counted.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { elementCount, shapesAgree } from "../../core/shape.ts";
import { boundOf, formatSpec, type KnownSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import { type Argument, resultsByPosition, resultsByRow } from "../../graph/independence/walk.ts";
import { namedSizes } from "../../ops/arguments.ts";
import type { Tensor } from "../../ops/context.ts";
import { hasDynamicOps } from "../../ops/dynamic.ts";
import type { Computed } from "../../runtime/delegate.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { interpreterOf } from "../../runtime/interpreter.ts";
import type { MemoryAccount } from "../../runtime/memory-account.ts";
import { download, upload } from "../../runtime/transfer.ts";
import type { Definition } from "../../storage/functions/format.ts";
import { resultNames } from "../../storage/functions/results.ts";
import { requireInline } from "../session/state.ts";
import { Batcher, type Call } from "./batcher.ts";
import { joined, rowsOf } from "./rows.ts";
import { Tokenizer } from "./text/tokenizer.ts";

/** Past this, a larger batch is no faster, and only keeps its callers waiting. */
const mostBatchBytes = 4 << 20;

/** Calls share a batch only if their inputs without rows are equal, so those must be quick to compare. */
const mostComparedBytes = 1024;

/** A tensor from the caller, or one that has been computed, in any context. */
export type Input = HostTensor | Handle;

type Tensors = readonly HostTensor[];

const bytesIn = (tensors: Tensors): number => tensors.reduce((sum, x) => sum + x.bytes.length, 0);

/** A function with its weights in memory. */
export class Published extends Counted {
  readonly definition: Omit<Definition, "text">;
  readonly tokenizer: Tokenizer | undefined;
  readonly inputs: readonly (TensorSpec & { readonly name: string })[];
  readonly outputs: readonly TensorSpec[];
  readonly outputNames: readonly string[];
  /** The most rows that its specs allow. */
  readonly mostRows: number;
  /** The inputs whose first size is unknown. */
  private readonly withRows: readonly number[];
  private readonly verdicts = new LRUCache<string, Promise<boolean[] | null>>({ max: 1024 });
  private readonly batcher = new Batcher<Tensors, HostTensor[]>({
    choose: (waiting) => {
      let [rows, bytes] = [0, 0];
      const fits = ({ item }: { item: Tensors }, at: number) => {
        [rows, bytes] = [rows + this.rowsIn(item), bytes + bytesIn(item)];
        return at === 0 || (rows <= this.mostRows && bytes <= mostBatchBytes);
      };
      return [waiting.filter(fits)];
    },
    alone: (context, given) => this.alone(context, given),
    together: (context, calls) => this.together(context, calls),
  });

  constructor(
    readonly version: number,
    { text, ...definition }: Definition,
    private readonly weights: readonly Handle[],
    /** It is charged for the tokenizer's files. */
    private readonly account: MemoryAccount,
  ) {
    super();
    this.definition = definition;
    this.tokenizer = text && new Tokenizer(text);
    account.charge(this.tokenizer?.options.length ?? 0);
    const { graph, inputNames, nesting } = definition;
    this.inputs = inputNames.map((name, at) => ({ name, ...graph.parameters[at] }));
    this.outputs = graph.outputSpecs();
    this.outputNames = resultNames(nesting);
    this.withRows = [...this.inputs.keys()].filter((at) => this.inputs[at].shape?.[0] === null);
    this.mostRows = this.withRows.reduce(
      (most, at) => Math.min(most, boundOf(this.inputs, at, 0)),
      Infinity,
    );
  }

  async call(call: Call, given: Tensors): Promise<HostTensor[]> {
    this.check(given);
    const mayShare = async () => (await this.resultsByRow(given)) !== null;
    return this.batcher.submit(call, given, this.kindOf(given), mayShare);
  }

  /** Queues one run, and gives new references to its results. */
  async start(context: EagerContext, given: readonly Input[]): Promise<Handle[]> {
    this.check(given);
    const held: Tensor[] = [];
    try {
      for (const input of [...given, ...this.weights])
        held.push(
          input instanceof HostTensor
            ? upload(context, input)
            : context.alias(input as Computed, input.device),
        );
      return (await interpreterOf(context).call(this.definition.graph, [...held])) as Handle[];
    } finally {
      releaseAll(held);
    }
  }

  /** Which results have a row for each row of the inputs, or null if rows may affect each other. */
  resultsByRow(given: readonly KnownSpec[]): Promise<boolean[] | null> {
    const args = given.map(({ dtype, shape }, at) =>
      this.withRows.includes(at) ? { dtype, shape: shape.with(0, 1), axis: 0 } : { dtype, shape },
    );
    const key = args.map(formatSpec).join();
    const verdict =
      this.verdicts.get(key) ??
      resultsByRow(this.definition.graph, [...args, ...this.weights]).catch(() => null);
    this.verdicts.set(key, verdict);
    return verdict;
  }

  /** Which results are as long as the inputs, or null if padding those may change a result. */
  async resultsByPosition(
    context: EagerContext,
    args: readonly Argument[],
  ): Promise<boolean[] | null> {
    const weights: Argument[] = [];
    // The number that a mask is scaled by may be one of them.
    for (const weight of this.weights) {
      const { dtype, shape, device } = weight;
      const alias = elementCount(shape) === 1 ? context.alias(weight as Computed, device) : null;
      const value = alias && (await download(context, alias).finally(() => alias.release()));
      weights.push({ dtype, shape, uniform: value ? Number(value.values()[0]) : undefined });
    }
    return resultsByPosition(this.definition.graph, [...args, ...weights]);
  }

  protected override dispose(): void {
    releaseAll(this.weights);
    this.account.refund(this.tokenizer?.options.length ?? 0);
  }

  private check(given: readonly KnownSpec[]): void {
    for (const [at, spec] of this.inputs.entries()) {
      if (given[at].dtype === spec.dtype && shapesAgree(given[at].shape, spec.shape)) continue;
      throw invalid(`${spec.name}: must be ${formatSpec(spec)}, got ${formatSpec(given[at])}`);
    }
    namedSizes(this.inputs, given, (at) => this.inputs[at].name);
  }

  private rowsIn(given: Tensors): number {
    return given[this.withRows[0]]?.shape[0] ?? 0;
  }

  /** Equal for calls whose rows can be joined. */
  private kindOf(given: Tensors): string | null {
    const [rows, others] = [
      this.rowsIn(given),
      given.filter((_, at) => !this.withRows.includes(at)),
    ];
    const isEven = rows > 0 && this.withRows.every((at) => given[at].shape[0] === rows);
    const isSmall = bytesIn(given) <= mostBatchBytes / 2 && bytesIn(others) <= mostComparedBytes;
    if (!isEven || !isSmall || hasDynamicOps(this.definition.graph)) return null;
    const shapes = given.map(({ shape }, at) => shape.slice(this.withRows.includes(at) ? 1 : 0));
    return `${shapes.join(";")} ${Buffer.concat(others.map(({ bytes }) => bytes)).toString("base64")}`;
  }

  private async alone(context: EagerContext, given: Tensors): Promise<HostTensor[]> {
    const results = await this.start(context, given);
    try {
      requireInline(results);
      return await Promise.all(results.map((result) => download(context, result)));
    } finally {
      releaseAll(results);
    }
  }

  private async together(
    context: EagerContext,
    calls: readonly Tensors[],
  ): Promise<HostTensor[][]> {
    const given = calls[0].map((input, at) =>
      this.withRows.includes(at) ? joined(calls.map((each) => each[at])) : input,
    );
    const [results, byRow] = await Promise.all([
      this.alone(context, given),
      this.resultsByRow(given),
    ]);
    if (!byRow) throw invalid("its rows may affect each other");
    let end = 0;
    return calls.map((each) => {
      const [from, count] = [end, this.rowsIn(each)];
      end += count;
      return results.map((result, at) => (byRow[at] ? rowsOf(result, from, count) : result));
    });
  }
}
