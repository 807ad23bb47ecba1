/**
 * Makes a snapshot's objects again. A tenant can write any bytes there, checksums included, so each
 * is checked as if a client had sent it.
 */

import { deserialize } from "node:v8";
import { Tape } from "../../autodiff/tape.ts";
import type { Counted } from "../../core/counted.ts";
import { parseQuantized } from "../../core/encoding.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { elementCount } from "../../core/shape.ts";
import { type KnownSpec, sameSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid, StatusError } from "../../core/status.ts";
import type { Graph, Signature } from "../../ir/graph.ts";
import * as attr from "../../ops/attrs.ts";
import { Environment, TracedFunction } from "../../ops/function.ts";
import { Optimizer } from "../../optim/optimizer.ts";
import type { Computed } from "../../runtime/delegate.ts";
import { Encoded } from "../../runtime/encoded.ts";
import { EagerVariable, Handle } from "../../runtime/handle.ts";
import { allocate, bufferBytes } from "../../runtime/transfer.ts";
import { Dataset } from "../../storage/datasets/dataset.ts";
import { loadOrders } from "../../storage/datasets/order.ts";
import type { OpenFile } from "../../storage/files/file.ts";
import { readGraphs, type StoredGraph } from "../../storage/functions/graph-text.ts";
import { BufferReader, readHead } from "../../storage/sealed.ts";
import { findCommand } from "../session/commands.ts";
import { requireModestGraph } from "../session/graph-size.ts";
import type { SessionState } from "../session/state.ts";
import {
  type Ref,
  type SavedCommand,
  type SavedFunction,
  type SavedObject,
  type SavedTape,
  type SavedTensor,
  type SavedVariable,
  snapshotFormat,
} from "./format.ts";

type Kind<T> = abstract new (...args: never[]) => T;

const remadeByCommand = ["optimizer", "dataset", "transform_dataset", "load_dataset", "iterate"];

/** Another try may succeed, so the snapshot should stay. */
export const isPassing = ({ code }: StatusError): boolean =>
  ["RESOURCE_EXHAUSTED", "UNAVAILABLE", "CANCELLED"].includes(code);

function requireSpecs(got: readonly TensorSpec[], needed: readonly TensorSpec[]): void {
  if (got.length !== needed.length || got.some((spec, at) => !sameSpec(spec, needed[at])))
    throw invalid("its tensors do not fit their ops");
}

/** The object that another needs was itself lost, or spoiled. */
class Lacking extends Error {
  constructor(readonly error: StatusError) {
    super(error.message);
  }
}

export class SnapshotReader {
  /** It holds a reference to each. */
  private readonly made: (Counted | StatusError)[] = [];

  private constructor(
    private readonly session: SessionState,
    private readonly buffers: BufferReader,
  ) {}

  /** `use` takes references of its own. The session must have no ids until then. */
  static async reading<Header extends { readonly objects: readonly SavedObject[] }>(
    file: OpenFile,
    sessionFor: (header: Header) => SessionState,
    use: (header: Header, reader: SnapshotReader) => void | Promise<void>,
  ): Promise<void> {
    const head = await readHead(file, snapshotFormat);
    const header: Header = deserialize(head.header);
    const reader = new SnapshotReader(
      sessionFor(header),
      new BufferReader(file, head.end, "tensor"),
    );
    try {
      for (const saved of header.objects)
        reader.made.push(await reader.orError(reader.make(saved)));
      await reader.finish(header.objects);
      await use(header, reader);
      const isHeld = (each: unknown) =>
        each instanceof Handle && each.contents === undefined && each.references > 1;
      if (reader.made.some(isHeld)) throw invalid("it uses a tensor that has no value");
    } finally {
      for (const each of reader.made) if (!(each instanceof StatusError)) each.release();
    }
  }

  at(number: Ref): Counted | StatusError {
    const found = this.made[number];
    if (found) return found;
    throw invalid("it uses an object before it is made");
  }

  get<T>(number: Ref, kind: Kind<T>): T {
    const found = this.at(number);
    if (found instanceof kind) return found;
    throw found instanceof StatusError
      ? new Lacking(found)
      : invalid("an object has the wrong kind");
  }

  async op(stored: readonly StoredGraph[]): Promise<Signature> {
    return (await this.graph(stored)).nodes[0].signature;
  }

  private orError(making: Promise<Counted | StatusError>): Promise<Counted | StatusError> {
    return making.catch((error) =>
      error instanceof Lacking ? error.error : Promise.reject(error),
    );
  }

  private async make(saved: SavedObject): Promise<Counted | StatusError> {
    switch (saved.kind) {
      case "tensor":
        return this.tensor(saved);
      case "variable":
        return this.variable(saved);
      case "function":
        return this.function(saved);
      case "tape":
        return this.tape(saved);
      case "command":
        return this.command(saved);
      case "error":
        return new StatusError(...saved.error);
    }
    throw invalid("it has an object that cannot be made");
  }

  /** Making an iterator again has set its dataset back to where that began. */
  private async finish(objects: readonly SavedObject[]): Promise<void> {
    for (const [at, saved] of objects.entries()) {
      const made = this.made[at];
      if (made instanceof Dataset)
        loadOrders(made.orders, made.recipe.outline, `${(saved as SavedCommand).orders}`);
    }
    await this.session.eager.flush();
  }

  private async graph(stored: readonly StoredGraph[]): Promise<Graph> {
    const { eager, mostGraphOps } = this.session;
    return readGraphs(stored, (graph) => requireModestGraph(graph, mostGraphOps), {
      device: async (name) => (await eager.devices.resolve(name)).name,
    });
  }

  private async tensor(saved: SavedTensor): Promise<Handle> {
    const { eager } = this.session;
    const spec = { dtype: attr.dtype().parse(saved.dtype), shape: attr.shape().parse(saved.shape) };
    const home = saved.device === undefined ? undefined : await eager.devices.resolve(saved.device);
    if (home && home.kind !== "local") throw invalid("a tensor is on no local device");
    const { contents, variation, isConstant } = saved;
    const isBuffer = contents && "buffer" in contents;
    const encoding =
      isBuffer && contents.encoding ? parseQuantized(contents.encoding, spec) : undefined;
    const bytes = bufferBytes({ ...spec, encoding });
    if (isBuffer) this.buffers.requireRoom(bytes);
    const [tensor, storage] = isBuffer
      ? allocate(eager, { ...spec, encoding }, home)
      : [new Handle(spec, eager, home?.name)];
    try {
      if (storage) await this.buffers.next(storage.buffer, bytes);
      else if (contents) tensor.fill(this.contentsOf(spec, contents));
    } catch (error) {
      tensor.release();
      throw error;
    }
    return Object.assign(tensor, { variation: Number(variation), isConstant: isConstant === true });
  }

  private contentsOf(
    spec: KnownSpec,
    saved: NonNullable<SavedTensor["contents"]>,
  ): Computed["contents"] | StatusError {
    if ("fault" in saved) return new StatusError(...saved.fault);
    if ("element" in saved)
      return new HostTensor(spec.dtype, spec.shape, saved.element).values()[0];
    const first = this.get((saved as { sharedWith: Ref }).sharedWith, Handle);
    const fits =
      first.contents instanceof Encoded
        ? sameSpec(first, spec)
        : first.dtype === spec.dtype && first.elementCount === elementCount(spec.shape);
    if (!fits || first.contents === undefined) throw invalid("two tensors cannot share a buffer");
    return first.contents;
  }

  private async variable({ value, within, sharedAs, ...flags }: SavedVariable): Promise<Counted> {
    const { session } = this;
    const initial = this.get(value, Handle);
    const { restored } = session.names;
    const shared = within ? undefined : restored.get(`${sharedAs}`);
    if (shared?.references) {
      requireSpecs([shared], [initial]);
      return shared.retain();
    }
    const existing =
      within === "stream"
        ? session.randomState
        : within && this.get(within[0], Optimizer).state.get(within[1]);
    if (existing) session.eager.assign(existing, initial);
    // That frees its zeros, before the next one's values are read.
    await session.eager.flush();
    const variable = (existing?.retain() ?? session.eager.variable(initial)) as EagerVariable;
    if (sharedAs) restored.set(`${sharedAs}`, Object.assign(variable, { sharedAs: `${sharedAs}` }));
    variable.isRandomState = flags.isRandomState === true;
    variable.gradientsAreWhole = flags.gradientsAreWhole === true;
    return variable;
  }

  private async function(saved: SavedFunction): Promise<TracedFunction> {
    const graph = await this.graph(saved.graphs);
    const environment = new Environment(
      saved.variables.map((number) => this.get(number, EagerVariable)),
      attr.size().parse(saved.assigned),
      saved.captures.map((number) => this.get(number, Handle)),
    );
    const { members, variables, assigned } = environment;
    const lastOf = <T>(items: readonly T[], count: number) => items.slice(items.length - count);
    requireSpecs(members, lastOf(graph.parameters, members.length));
    if (assigned > Math.min(variables.length, graph.outputs.length))
      throw invalid("a function assigns more than it has");
    for (const member of members) member.retain();
    return new TracedFunction(graph, environment);
  }

  private async tape({ options, isSpent, entries, reads, tracked }: SavedTape): Promise<Tape> {
    const tape = new Tape({
      persistent: !!options.persistent,
      defaultZeros: !!options.defaultZeros,
    });
    const tensors = (numbers: readonly Ref[]) => numbers.map((number) => this.get(number, Handle));
    try {
      for (const entry of entries) {
        const signature = await this.op(entry.op);
        const [inputs, outputs] = [entry.inputs, entry.outputs].map(tensors);
        requireSpecs([...inputs, ...outputs], [...signature.inputs, ...signature.outputs]);
        for (const input of inputs.filter((_, at) => entry.tracked[at])) tape.watch(input);
        tape.record(signature, inputs, outputs, entry.origin && `${entry.origin}`);
      }
      for (const [number, read] of reads) {
        const [variable, value] = [this.get(number, EagerVariable), this.get(read, Handle)];
        requireSpecs([value], [variable]);
        tape.watchRead(variable, value);
      }
      for (const tensor of tensors(tracked)) tape.watch(tensor);
      if (isSpent) tape.spend();
      return tape;
    } catch (error) {
      tape.release();
      throw error;
    }
  }

  private async command(saved: SavedCommand): Promise<Counted | StatusError> {
    const [{ session }, { command, operands, seed, version }] = [this, saved];
    const [name, id] = command;
    if (!remadeByCommand.includes(name as string)) throw invalid("it has an unknown command");
    try {
      for (const [own, number] of operands) {
        const operand = this.at(number);
        if (operand instanceof StatusError) return operand;
        session.objects.bind(own, [operand.retain()]);
      }
      session.seedToRedraw = seed === undefined ? undefined : BigInt(seed);
      await findCommand(name).run(session, command.slice(1));
      const made = new Map(session.objects.entries()).get(id as number) as Counted;
      if (!(made instanceof Dataset) || made.recipe.version === version) return made.retain();
      return new StatusError(
        "ABORTED",
        "the dataset's files were replaced, and the server has restarted since; load it again",
      );
    } catch (error) {
      // The files of a dataset may have gone, which is no reason to lose the rest.
      if (name !== "load_dataset" || !(error instanceof StatusError) || isPassing(error))
        throw error;
      return error;
    } finally {
      session.seedToRedraw = undefined;
      session.objects.clear();
    }
  }
}
