/** The named commands of a batch. `docs/protocol.md` is their reference. */

import { Accumulator } from "../../autodiff/accumulator.ts";
import { Tape } from "../../autodiff/tape.ts";
import { isKnown } from "../../core/shape.ts";
import { asStatus, attributed, invalid, quote } from "../../core/status.ts";
import { toDot, toSvg } from "../../graph/drawing.ts";
import * as attr from "../../ops/attrs.ts";
import { Tensor, Variable } from "../../ops/context.ts";
import { TracedFunction } from "../../ops/function.ts";
import { type Place, Resident } from "../../runtime/delegate.ts";
import type { Handle } from "../../runtime/handle.ts";
import {
  decodeFields,
  decodeList,
  decodeSpec,
  decodeTensor,
  type Fields,
} from "../wire/tensors.ts";
import { datasetCommands, datasetMakers } from "./dataset-commands.ts";
import { requireModestGraph } from "./graph-size.ts";
import { PreparedOp } from "./prepared-op.ts";
import type { SessionState } from "./state.ts";
import { storageCommands } from "./storage-commands.ts";
import { summarize } from "./summary.ts";

/** What it returns, unless undefined, goes into the batch's results. */
type Command = (session: SessionState, args: readonly unknown[]) => unknown;

const longestOrigin = 1024;
const longestLabel = 80;

function option<T>(options: Fields, name: string, type: attr.Attr<T>, absent: T): T {
  return attributed(name, () => type.parse(options[name] ?? absent));
}

/** Waits only if the device is new to the server. With no name, `use` gets no device. */
function withSite<T>(
  { eager }: SessionState,
  name: unknown,
  use: (site?: Place) => T,
): T | Promise<T> {
  if (name === undefined || name === null) return use();
  const site = eager.devices.resolve(name);
  return site instanceof Promise ? site.then(use) : use(site);
}

function op(session: SessionState, args: readonly unknown[]): object {
  const options = decodeFields(args[3] ?? {}, "the options of an op");
  return withSite(session, options.device, (site) => placedOp(session, args, options, site?.name));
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
  const check = (attrs: unknown) =>
    PreparedOp.check(objects, contexts.current, opName, attrs, tagged, device);
  const isOnOtherCustomDevice = (x: Tensor | Variable) =>
    x.device !== undefined &&
    x.device !== device &&
    eager.devices.find(x.device)?.kind === "custom";
  const run = ([prepared, values]: ReturnType<typeof check>, reusable: boolean): object => {
    if (prepared.outputs.length > most) {
      throw invalid(
        `${opName}: gives ${prepared.outputs.length} outputs, but ids were set aside for ${most}`,
      );
    }
    session.admit(prepared.size);
    const results = prepared.run(contexts.current, values, 0, origin);
    objects.bind(firstId, results);
    // A client cannot tell a variable's signature from a tensor's, and a custom device can.
    if (device !== undefined && prepared.tensors(values).some(isOnOtherCustomDevice))
      reusable = false;
    if (reusable && options.prepare !== undefined) session.keepPrepared(options.prepare, prepared);
    return { ...prepared.describe(results), reusable };
  };
  const [prepared, values] = check(options.attrs);
  if (!prepared.needsMeasuring || contexts.isTracing)
    return run([prepared, values], !prepared.needsMeasuring);
  return prepared
    .measure(eager, values, origin)
    .then((size) => run(check({ ...(options.attrs as Fields), size }), false));
}

function gradient(
  session: SessionState,
  [firstId, tapeId, targets, sources, given]: readonly unknown[],
): (true | string)[] {
  const { objects, contexts } = session;
  const options = decodeFields(given ?? {}, "the options of gradient");
  const tensors = (ids: unknown, subject: string) =>
    decodeList(ids, subject).map((id) => objects.get(id, Tensor));
  const seeds = options.output_gradients ?? decodeList(targets, "targets").map(() => null);
  const request = {
    targets: tensors(targets, "targets"),
    sources: decodeList(sources, "sources").map((id) => objects.tensorOrVariable(id)),
    outputGradients: decodeList(seeds, "output_gradients").map((id) =>
      id === null ? null : objects.get(id, Tensor),
    ),
    unconnected: option(options, "unconnected", attr.choice(["none", "zero"], ""), "none"),
  };
  if (request.outputGradients.length !== request.targets.length) {
    throw invalid(
      `gradient: needs ${request.targets.length} output gradients, got ${request.outputGradients.length}`,
    );
  }
  objects.requireFree(firstId, request.sources.length);
  const tape = objects.get(tapeId, Tape);
  session.admit(1);
  const explain = tape.explainer();
  const gradients = tape.gradient(contexts.current, request, session.takeOrigin());
  objects.bind(firstId, gradients);
  return gradients.map((found, at) => found !== null || explain(request.sources[at]));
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
  const given = decodeList(parameters, "parameters").map((parameter) =>
    typeof parameter === "number" ? parameter : decodeSpec(parameter),
  );
  objects.requireFree(firstId, given.length);
  const tracing = contexts.beginTrace(firstId);
  try {
    const specs = given.map((x) => (typeof x === "number" ? objects.tensorOrVariable(x) : x));
    objects.bind(
      firstId,
      specs.map(({ dtype, shape }) => tracing.addParameter({ dtype, shape })),
    );
  } catch (error) {
    // The body is already on its way, and must not run outside a trace.
    contexts.failTrace(asStatus(error));
    objects.spoil(firstId, given.length, asStatus(error));
  }
  return true;
}

const commands: Readonly<Record<string, Command>> = {
  ...datasetCommands,
  op,
  gradient,
  describe,
  trace,
  end_trace: endTrace,
  ...storageCommands,

  at(session, [origin]) {
    const text = attr.string().parse(origin);
    // A slice alone would keep all of the text alive.
    session.origin =
      text.length > longestOrigin ? [...text.slice(0, longestOrigin)].join("") : text;
  },

  tensor(session, [id, tensor, device]) {
    const { eager } = session;
    return withSite(session, device, (site) =>
      session.bindUpload(id, eager.upload(decodeTensor(tensor, eager.defaultFloat), site)),
    );
  },

  devices: async ({ eager }) => (await eager.devices.survey()).devices.map(({ name }) => name),

  device: (session, [name]) =>
    withSite(session, name, (site = session.eager.devices.preferred) => site.name),

  free({ objects }, ids) {
    for (const id of ids) objects.free(id);
  },

  read(session, [id]) {
    const tensor = session.eagerTensor(id);
    return session.download(tensor).finally(() => tensor.release());
  },

  summarize(session, [id, given]) {
    const options = decodeFields(given ?? {}, "the options of summarize");
    return summarize(session, id, option(options, "statistics", attr.bool(), false));
  },

  variable({ objects, eager }, [id, initial]) {
    objects.bind(id, [eager.variable(objects.get(initial, Tensor))]);
  },

  assign({ objects, contexts }, [variable, value]) {
    try {
      contexts.current.assign(objects.get(variable, Variable), objects.get(value, Tensor));
    } catch (error) {
      contexts.failTrace(asStatus(error));
      throw error;
    }
  },

  tape({ objects }, [id, given]) {
    const options = decodeFields(given ?? {}, "the options of a tape");
    const flag = (name: string) => option(options, name, attr.bool(), false);
    objects.bind(id, [
      new Tape({ persistent: flag("persistent"), defaultZeros: flag("default_zeros") }),
    ]);
  },

  accumulator({ objects }, [id]) {
    objects.bind(id, [new Accumulator()]);
  },

  enter({ objects, contexts }, [id]) {
    contexts.enter(objects.recorder(id));
  },

  exit({ objects, contexts }, [id]) {
    contexts.exit(objects.recorder(id));
  },

  watch_tangent({ objects, contexts }, [id, primal, tangent]) {
    objects
      .get(id, Accumulator)
      .watch(contexts.current, objects.tensorOrVariable(primal), objects.get(tangent, Tensor));
    return true;
  },

  tangents({ objects, contexts }, [firstId, id, primals]) {
    const given = decodeList(primals, "primals").map((primal) => objects.tensorOrVariable(primal));
    const tangents = objects.get(id, Accumulator).read(contexts.current, given);
    objects.bind(firstId, tangents);
    return tangents.map((tangent) => tangent !== null);
  },

  watch({ objects }, [tape, ...ids]) {
    for (const id of ids) {
      const source = objects.tensorOrVariable(id);
      if (source instanceof Tensor) objects.get(tape, Tape).watch(source);
    }
  },

  abandon_trace({ contexts }, [first]) {
    if (first === undefined || first === contexts.traceName) contexts.endTrace().abandon();
  },

  sync: ({ eager }) => eager.sync().then(() => true),

  publish({ objects, eager, functions }, [id, name, given]) {
    const options = decodeFields(given ?? {}, "the options of publish");
    const [overwrite, shared] = ["overwrite", "shared"].map((flag) =>
      option(options, flag, attr.bool(), false),
    );
    const how = { inputs: options.inputs, outputs: options.outputs, overwrite, shared };
    return functions.publish(
      eager,
      attr.string().parse(name),
      objects.get(id, TracedFunction),
      how,
    );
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
    return withSite(session, device, (site) => {
      const [{ signature }] = PreparedOp.check(
        objects,
        eager,
        "call",
        { function: id },
        tagged,
        site?.name,
      );
      const given = tagged
        .filter((x) => typeof x === "number")
        .map((x) => objects.tensorOrVariable(x));
      return eager.sourceOf(signature, [
        ...given,
        ...objects.get(id, TracedFunction).environment.members,
      ]);
    });
  },

  profile: ({ eager }) => eager.startProfile().then(() => true),

  end_profile: ({ eager }) => eager.endProfile(),

  stats: (session) => session.stats(),
};

/** How many ids a command sets aside from its first argument on, to be spoiled if it fails. */
export function idsMadeBy([name, ...args]: readonly unknown[]): number {
  if (datasetMakers.includes(name as string)) return 1;
  if (name === "op")
    return Math.min(Number((args[3] as Fields | undefined)?.outputs ?? 1) || 0, 4096);
  if (name === "load") return Array.isArray(args[2]) ? args[2].length : 0;
  if (name === "gradient") return Array.isArray(args[3]) ? args[3].length : 0;
  return ["tensor", "variable", "tape", "accumulator", "end_trace"].includes(name as string)
    ? 1
    : 0;
}

export function findCommand(name: unknown): Command {
  if (typeof name === "string" && Object.hasOwn(commands, name)) return commands[name];
  throw invalid(`no command is named ${quote(name)}`);
}
