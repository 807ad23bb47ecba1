/** Numbers objects, and all that they refer to, for a snapshot. No work may be running on them. */

import { deserialize, serialize } from "node:v8";
import { Tape } from "../../autodiff/tape.ts";
import type { Counted } from "../../core/counted.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { isScalar } from "../../core/scalar.ts";
import { StatusError } from "../../core/status.ts";
import { type Graph, graphOfOp, type Signature } from "../../ir/graph.ts";
import { Tensor, type Variable } from "../../ops/context.ts";
import { TracedFunction } from "../../ops/function.ts";
import type { Optimizer } from "../../optim/optimizer.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { Encoded } from "../../runtime/encoded.ts";
import { EagerVariable, Handle } from "../../runtime/handle.ts";
import { Reader } from "../../runtime/reader.ts";
import { bufferBytes } from "../../runtime/transfer.ts";
import { Dataset } from "../../storage/datasets/dataset.ts";
import { DatasetIterator } from "../../storage/datasets/iterator.ts";
import { saveOrders } from "../../storage/datasets/order.ts";
import type { Write } from "../../storage/files/volume.ts";
import { type StoredGraph, writeGraphs } from "../../storage/functions/graph-text.ts";
import { writeBuffer, writeHead } from "../../storage/sealed.ts";
import { originOf } from "../session/origins.ts";
import {
  type Ref,
  type SavedError,
  type SavedObject,
  type SavedTape,
  type SavedTensor,
  snapshotFormat,
} from "./format.ts";

export const savedError = ({ code, message, reason }: StatusError): SavedError => [
  code,
  message,
  reason,
];

export const lostInRestart = (what: string): StatusError =>
  new StatusError("ABORTED", `${what} could not be kept over the server's restart; make it again`);

const savedGraph = (graph: Graph): StoredGraph[] =>
  writeGraphs(graph, { withOrigins: true, withDevices: true });

export const savedOp = (signature: Signature): StoredGraph[] => savedGraph(graphOfOp(signature));

/** The variables that are not the snapshot's to make. */
export interface Surroundings {
  readonly stream?: Variable;
  readonly optimizers?: readonly Optimizer[];
}

export class SnapshotWriter {
  readonly objects: SavedObject[] = [];
  private readonly numbers = new Map<object, Ref>();
  private readonly firstHolders = new Map<unknown, Handle>();
  private readonly buffered: Handle[] = [];
  private readonly states = new Map<Variable, readonly [Optimizer, string]>();

  constructor(
    private readonly eager: EagerContext,
    private readonly around: Surroundings = {},
  ) {
    for (const optimizer of around.optimizers ?? [])
      for (const [name, variable] of optimizer.state) this.states.set(variable, [optimizer, name]);
    // No id need lead to these.
    this.numbersOf([...this.states.keys(), ...(around.stream ? [around.stream] : [])]);
  }

  /** What cannot be stored becomes an error, which any use of it will give. Number tapes last. */
  numberOf(object: Counted | StatusError): Ref {
    const known = this.numbers.get(object);
    if (known !== undefined) return known;
    const number = this.objects.push(this.saved(object)) - 1;
    this.numbers.set(object, number);
    return number;
  }

  async write(write: Write, header: object): Promise<void> {
    await writeHead(write, snapshotFormat, serialize({ ...header, objects: this.objects }));
    for (const tensor of this.buffered) {
      const alias = this.eager.alias(tensor as Parameters<EagerContext["alias"]>[0], tensor.device);
      const reader = await Reader.of(this.eager, alias).finally(() => alias.release());
      const { dtype, shape } = tensor;
      const bytes = bufferBytes({ dtype, shape, encoding: reader.quantized?.encoding });
      await writeBuffer(write, reader.quantized ?? reader, bytes).finally(() => reader.release());
    }
  }

  private saved(object: Counted | StatusError): SavedObject {
    const lost = (what: string) =>
      ({ kind: "error", error: savedError(lostInRestart(what)) }) as const;
    if (object instanceof StatusError) return { kind: "error", error: savedError(object) };
    if (object instanceof Handle || object instanceof EagerVariable) {
      const home = object.device === undefined ? undefined : this.eager.devices.get(object.device);
      if (home && home.kind !== "local") return lost(`a tensor on a ${home.kind} device`);
      return object instanceof Handle ? this.tensor(object) : this.variable(object);
    }
    if (object instanceof Tensor) return lost("a traced tensor");
    if (object instanceof Tape) return this.tape(object);
    if (object instanceof TracedFunction) {
      const { variables, assigned, captures } = object.environment;
      return {
        kind: "function",
        graphs: savedGraph(object.graph),
        variables: this.numbersOf(variables),
        assigned,
        captures: this.numbersOf(captures),
      };
    }
    const origin = originOf(object);
    if (!origin) return lost("a forward accumulator");
    const command = deserialize(origin.command);
    if (object instanceof DatasetIterator) {
      if (object.failure) return this.saved(object.failure);
      command[3] = { position: object.position, order: object.order };
    }
    return {
      kind: "command",
      command,
      operands: [...origin.operands].map(([id, operand]) => [id, this.numberOf(operand)]),
      seed: origin.seed,
      ...(object instanceof Dataset && {
        orders: saveOrders(object.orders, object.recipe.outline),
        version: object.recipe.version,
      }),
    };
  }

  private numbersOf(objects: readonly Counted[]): Ref[] {
    return objects.map((object) => this.numberOf(object));
  }

  private tensor(tensor: Handle): SavedTensor {
    const { dtype, shape, device, variation, isConstant } = tensor;
    const contents = this.contentsOf(tensor);
    return { kind: "tensor", dtype, shape, device, variation, isConstant, contents };
  }

  private contentsOf(tensor: Handle): SavedTensor["contents"] {
    const { dtype, contents } = tensor;
    if (contents === undefined) return undefined;
    if (contents instanceof StatusError) return { fault: savedError(contents) };
    if (isScalar(contents)) return { element: HostTensor.of(dtype, [], [contents]).bytes };
    const first = this.firstHolders.get(contents);
    if (first?.dtype === dtype) return { sharedWith: this.numberOf(first) };
    this.firstHolders.set(contents, tensor);
    this.buffered.push(tensor);
    const isQuantized = contents instanceof Encoded && contents.encoding.quantization;
    return { buffer: true, encoding: isQuantized ? contents.encoding : undefined };
  }

  private variable(variable: EagerVariable): SavedObject {
    const [optimizer, entry] = this.states.get(variable) ?? [];
    const isStream = variable === this.around.stream;
    const { sharedAs, isRandomState, gradientsAreWhole } = variable;
    const within = optimizer && ([this.numberOf(optimizer), entry as string] as const);
    return {
      kind: "variable",
      within: isStream ? "stream" : within,
      value: this.numberOf(variable.value),
      sharedAs,
      isRandomState,
      gradientsAreWhole,
    };
  }

  private tape(tape: Tape): SavedTape {
    const { options, isSpent, entries, reads } = tape.contents();
    const saved = {
      entries: entries.map(({ signature, inputs, outputs, tracked, origin }) => ({
        op: savedOp(signature),
        inputs: this.numbersOf(inputs),
        outputs: this.numbersOf(outputs),
        tracked,
        origin,
      })),
      reads: [...reads].flatMap(([variable, values]) =>
        (variable.references > 0 ? values : []).map(
          (value) => [this.numberOf(variable), this.numberOf(value)] as const,
        ),
      ),
    };
    const tracked = [...this.numbers].flatMap(([object, number]) =>
      object instanceof Tensor && tape.tracks(object) ? [number] : [],
    );
    const { persistent, defaultZeros } = options;
    return { kind: "tape", options: { persistent, defaultZeros }, isSpent, ...saved, tracked };
  }
}
