/** The named commands of a batch. `docs/protocol.md` is their reference. */

import { isKnown } from "../../core/shape.ts";
import { asStatus, attributed, invalid, quote } from "../../core/status.ts";
import { toDot, toSvg } from "../../graph/drawing.ts";
import * as attr from "../../ops/attrs.ts";
import { Tensor, Variable } from "../../ops/context.ts";
import { TracedFunction } from "../../ops/function.ts";
import { opNamed } from "../../ops/registry.ts";
import { type LogicalDevice, Resident } from "../../runtime/delegate.ts";
import { Encoded } from "../../runtime/encoded.ts";
import type { Handle } from "../../runtime/handle.ts";
import { sourceOf } from "../../runtime/inspection.ts";
import { hasRoomFor, upload } from "../../runtime/transfer.ts";
import { definitionOf } from "../../storage/functions/store.ts";
import { Tokenizer } from "../serving/text/tokenizer.ts";
import {
  decodeFields,
  decodeList,
  decodeSpec,
  decodeTensor,
  type Fields,
} from "../wire/tensors.ts";
import { type Command, commandsOf, type Handler, makingOne, option } from "./command.ts";
import { datasetCommands } from "./dataset-commands.ts";
import { exportCommands } from "./export-commands.ts";
import { gradientCommands } from "./gradient-commands.ts";
import { requireModestGraph } from "./graph-size.ts";
import { namedCommands } from "./named-commands.ts";
import { onnxImportCommands } from "./onnx-commands.ts";
import { optimizerCommands } from "./optimizer-commands.ts";
import { operandIds, PreparedOp } from "./prepared-op.ts";
import { profileCommands } from "./profile-commands.ts";
import { randomCommands } from "./random-commands.ts";
import { runCommands } from "./run-commands.ts";
import { markedIds } from "./size-attrs.ts";
import type { SessionState } from "./state.ts";
import { storageCommands } from "./storage-commands.ts";
import { summarize } from "./summary.ts";

const longestOrigin = 1024;
const longestLabel = 80;
const halfFloat = attr.optional(attr.choice(["bfloat16", "float16"], ""));

/** Waits only if the device is new to the server. With no name, `use` gets no device. */
function withTarget<T>(
  { eager }: SessionState,
  name: unknown,
  use: (target?: LogicalDevice) => T,
): T | Promise<T> {
  if (name === undefined || name === null) return use();
  const target = eager.devices.resolve(name);
  return target instanceof Promise ? target.then(use) : use(target);
}

function op(session: SessionState, args: readonly unknown[]): object {
  const options = decodeFields(args[3] ?? {}, "the options of an op");
  return withTarget(session, options.device, (target) =>
    placedOp(session, args, options, target?.name),
  );
}

function placedOp(
  session: SessionState,
  [firstId, name, operands]: readonly unknown[],
  options: Fields,
  device: string | undefined,
): object {
  const { objects, contexts, eager } = session;
  const origin = session.takeOrigin();
  const opName = attributed("the op's name", () => attr.string().parse(name));
  const tagged = decodeList(operands, "operands");
  const most = options.outputs === null ? Infinity : option(options, "outputs", attr.size(), 1);
  const { attrs } = options;
  const [prepared, values] = PreparedOp.check(
    session,
    contexts.current,
    opName,
    attrs,
    tagged,
    device,
    option(options, "autocast", halfFloat, null) ?? undefined,
  );
  if (prepared.outputs.length > most) {
    throw invalid(
      `${opName}: gives ${prepared.outputs.length} outputs, but ids were set aside for ${most}`,
    );
  }
  session.admit(prepared.size);
  const answer = (results: Tensor[], reusable: boolean): object => {
    objects.bind(firstId, results);
    if (reusable && options.prepare !== undefined) session.keepPrepared(options.prepare, prepared);
    return { ...prepared.describe(results), reusable };
  };
  if (!contexts.isTracing && prepared.mustWait(eager, values))
    return prepared
      .interpret(eager, contexts.current, values, origin)
      .then((y) => answer(y, false));
  // A client cannot tell a variable's signature from a tensor's, and a custom device can.
  const isOnOtherCustomDevice = (x: Tensor | Variable) =>
    x.device !== undefined &&
    x.device !== device &&
    eager.devices.find(x.device)?.kind === "custom";
  const isParticular =
    markedIds(attrs).length > 0 ||
    (device !== undefined && prepared.tensors(values).some(isOnOtherCustomDevice));
  const results = prepared.run(eager, contexts.current, values, 0, origin);
  return answer(results, !isParticular && !prepared.dependsOnValues);
}

function endTrace(session: SessionState, [id, resultIds]: readonly unknown[]): void {
  const { objects, contexts } = session;
  const trace = contexts.endTrace();
  let made: TracedFunction | undefined;
  try {
    made = trace.finish(
      decodeList(resultIds, "results").map((result) => objects.get(result, Tensor)),
    );
    requireModestGraph(made.graph, session.mostGraphOps);
    session.dropStalePrepared();
    objects.bind(id, [made.retain()]);
  } finally {
    made?.release();
    trace.abandon();
  }
}

function encodingOf(contents: unknown): object {
  const { axis, quantization: format } =
    contents instanceof Encoded ? contents.encoding : { axis: 0 };
  return {
    packed: contents instanceof Encoded,
    quantization: format ? { bits: format.bits, block: format.block, axis } : null,
  };
}

async function describe(session: SessionState, [id]: readonly unknown[]): Promise<object> {
  const tensor = session.eagerTensor(id) as Handle;
  try {
    const { dtype, shape, contents } = await session.eager.computed(tensor);
    const resident = contents instanceof Resident ? contents : undefined;
    return {
      dtype,
      shape,
      size: isKnown(shape) ? tensor.elementCount : null,
      device: tensor.device,
      layout: (await resident?.layout?.()) ?? shape,
      ...encodingOf(contents),
      components: resident?.components?.map((component) => component.shape),
    };
  } finally {
    tensor.release();
  }
}

/** A parameter is a spec, or the id of a tensor whose spec the client has not yet learned. */
function trace(
  { objects, contexts }: SessionState,
  [firstId, parameters]: readonly unknown[],
): true {
  const given = decodeList(parameters, "parameters");
  objects.requireFree(firstId, given.length);
  const tracing = contexts.beginTrace(firstId);
  try {
    const specs = given.map((x) =>
      typeof x === "number" ? objects.tensorOrVariable(x) : decodeSpec(x),
    );
    objects.bind(
      firstId,
      specs.map((spec) => tracing.addParameter(spec)),
    );
  } catch (error) {
    // The body is already on its way, and must not run outside a trace.
    contexts.failTrace(asStatus(error));
    objects.spoil(firstId, given.length, asStatus(error));
  }
  return true;
}

function inlineTensor(session: SessionState, [id, tensor, device]: readonly unknown[]): unknown {
  const { eager, objects } = session;
  return withTarget(session, device, (target) => {
    const host = decodeTensor(tensor, eager.defaultFloat);
    const bind = () => session.bindUpload(id, upload(eager, host, target));
    if (hasRoomFor(eager, host, target)) return bind();
    objects.freeEarly();
    return eager.flush().then(bind);
  });
}

const handlers: Readonly<Record<string, Handler>> = {
  describe,
  trace,

  at(session, [origin]) {
    const text = attr.string().parse(origin);
    // A slice alone would keep all of the text alive.
    session.origin =
      text.length > longestOrigin ? [...text.slice(0, longestOrigin)].join("") : text;
  },

  devices: async ({ eager }) => (await eager.devices.survey()).devices.map(({ name }) => name),

  device: (session, [name]) =>
    withTarget(session, name, (target = session.eager.devices.preferred) => target.name),

  read(session, [id]) {
    const tensor = session.eagerTensor(id);
    return session.download(tensor).finally(() => tensor.release());
  },

  summarize(session, [id, given]) {
    const options = decodeFields(given ?? {}, "the options of summarize");
    return summarize(session, id, option(options, "statistics", attr.bool(), false));
  },

  assign({ objects, contexts }, [variable, value]) {
    try {
      contexts.current.assign(objects.get(variable, Variable), objects.get(value, Tensor));
    } catch (error) {
      contexts.failTrace(asStatus(error));
      throw error;
    }
  },

  abandon_trace({ contexts }, [first]) {
    if (first === undefined || first === contexts.traceName) contexts.endTrace().abandon();
  },

  sync: ({ eager }) => eager.sync().then(() => true),

  async publish({ objects, eager, functions }, [id, name, given]) {
    const options = decodeFields(given ?? {}, "the options of publish");
    const [overwrite, shared] = ["overwrite", "shared"].map((flag) =>
      option(options, flag, attr.bool(), false),
    );
    const traced = objects.get(id, TracedFunction);
    const { inputs, outputs, state, until, text } = options;
    const definition = definitionOf(traced, { inputs, outputs, shared, state, until, text });
    if (definition.text) await new Tokenizer(definition.text).settings(eager);
    return functions.publish(eager, attr.string().parse(name), traced, definition, overwrite);
  },

  draw({ objects }, [id, format, names]) {
    const labels = attr
      .list(attr.string(), "")
      .parse(names ?? [])
      .map((name) => name.slice(0, longestLabel));
    const dot = toDot(objects.get(id, TracedFunction).graph, labels);
    return attr.choice(["dot", "svg"], "").parse(format) === "dot" ? dot : toSvg(dot);
  },

  source(session, [id, operands, device]) {
    const { objects, eager } = session;
    const tagged = decodeList(operands, "operands");
    return withTarget(session, device, (target) => {
      const [{ signature }] = PreparedOp.check(
        session,
        eager,
        "call",
        { function: id },
        tagged,
        target?.name,
      );
      const given = tagged
        .filter((x) => typeof x === "number")
        .map((x) => objects.tensorOrVariable(x));
      return sourceOf(eager, signature, [
        ...given,
        ...objects.get(id, TracedFunction).environment.members,
      ]);
    });
  },

  stats: (session) => session.stats(),
};

/** The values of the op's attrs that name functions. */
function functionIds(name: unknown, options: unknown): unknown[] {
  const declared = opNamed(name)?.attrs ?? {};
  const given = Object((options as Fields | undefined)?.attrs) as Fields;
  return Object.keys(declared).flatMap((key) =>
    declared[key].type.kind === "function" ? [given[key]] : [],
  );
}

const mostSpoiledOutputs = 4096;

const commands: Readonly<Record<string, Command>> = {
  ...commandsOf(handlers),
  ...gradientCommands,
  ...namedCommands,
  ...optimizerCommands,
  ...profileCommands,
  ...randomCommands,
  ...datasetCommands,
  ...storageCommands,
  ...runCommands,
  ...exportCommands,
  ...onnxImportCommands,

  op: {
    run: op,
    makes: ([, , , options]) =>
      Math.min(Number((options as Fields | undefined)?.outputs ?? 1) || 0, mostSpoiledOutputs),
    uses: ([, name, operands, options]) => [
      operandIds(operands),
      functionIds(name, options),
      markedIds((options as Fields | undefined)?.attrs),
    ],
    prepares: ([, , , options]) => (options as Fields | undefined)?.prepare,
  },
  tensor: { ...makingOne(inlineTensor), uses: () => [] },
  variable: makingOne(({ objects, eager }, [id, initial]) =>
    objects.bind(id, [eager.variable(objects.get(initial, Tensor))]),
  ),
  end_trace: makingOne(endTrace),
  free: {
    run({ objects }, ids) {
      for (const id of ids) objects.free(id);
    },
    uses: () => [],
    frees: (ids) => ids,
  },
};

export function commandNamed(name: unknown): Command | undefined {
  return typeof name === "string" && Object.hasOwn(commands, name) ? commands[name] : undefined;
}

export function findCommand(name: unknown): Command {
  const command = commandNamed(name);
  if (!command) throw invalid(`no command is named ${quote(name)}`);
  return command;
}
