/** Queues ops. The client has no shape rules: it learns each signature from the server. */

import { scopedDevice } from "./device-scope.ts";
import { callSite, invalid, premature, type TensorwireError, userFrames } from "./errors.ts";
import { spell } from "./host-arrays.ts";
import { used } from "./nn/uses.ts";
import { optionsOf } from "./options.ts";
import { currentScope, owned, resuming } from "./scope.ts";
import { defaultSession, type Session } from "./session.ts";
import { isComplexNumber, isScalar, type Scalar, specKey, specOf } from "./spec.ts";
import { standIn } from "./stand-ins.ts";
import { Tensor, type TensorLike, type TensorState } from "./tensor.ts";
import { upload } from "./upload.ts";
import type { Outcome } from "./wire/channel.ts";
import type { Checked } from "./wire/signatures.ts";

/** A tensor has a state, and a scalar a kind. */
interface Operand {
  readonly value: unknown;
  readonly state?: TensorState;
  readonly kind?: "bool" | "int" | "float" | "complex";
}

/** Ids that are set aside for an op whose number of outputs only the server knows. */
const openEndedIds = 1 << 20;

export const sessionOf = (values: readonly unknown[]): Session =>
  values.find((value) => value instanceof Tensor)?.session ?? defaultSession();

function kindOf(value: Scalar): Operand["kind"] {
  if (typeof value === "boolean") return "bool";
  if (isComplexNumber(value)) return "complex";
  if (Object.is(value, -0)) return "float";
  return typeof value === "bigint" || Number.isSafeInteger(value) ? "int" : "float";
}

function plain(value: unknown, op: string, session: Session): unknown {
  if (Array.isArray(value)) return value.map((item) => plain(item, op, session));
  if (value instanceof Tensor) return `$${value.idIn(session, op)}`;
  if (typeof value === "bigint") {
    if (Number.isSafeInteger(Number(value))) return Number(value);
    return value >= -(2n ** 63n) && value < 2n ** 64n ? value : `${value}`;
  }
  if (value === null || ["string", "number", "boolean"].includes(typeof value)) return value;
  throw invalid(`${op}: an attr must be a number, a boolean, a string, null or an array of them`);
}

export function wireAttrs(op: string, session: Session, attrs?: object): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(optionsOf(op, attrs))
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => [
        name.replace(/[A-Z]/g, "_$&").toLowerCase(),
        plain(value, op, session),
      ]),
  );
}

/** JSON alone would confuse NaN, the infinities and null, and refuse a bigint. */
export const exactKey = (value: unknown): string =>
  JSON.stringify(value, (_, item) =>
    typeof item === "object" ? item : `${typeof item} ${String(item)}`,
  );

function signatureKey(head: string, operands: readonly Operand[]): string | undefined {
  const parts = operands.map(({ kind, state }) => kind ?? (state?.spec && specKey(state.spec)));
  return parts.includes(undefined) ? undefined : `${head}${parts}`;
}

/** Arrays among the inputs become tensors, which last until `use` has queued its op. */
function withOperands<T>(
  session: Session,
  op: string,
  inputs: readonly TensorLike[],
  use: (operands: Operand[]) => T,
): T {
  const made: Tensor[] = [];
  const temporary = (tensor: Tensor): Tensor => made[made.push(tensor) - 1];
  const operand = (input: TensorLike): Operand => {
    if (isScalar(input)) return { kind: kindOf(input), value: spell(input) };
    const tensor =
      input instanceof Tensor ? (standIn?.(input) ?? input) : temporary(upload(session, input));
    used?.add(tensor);
    return { state: tensor.state, value: tensor.idIn(session, op) };
  };
  try {
    return use(inputs.map(operand));
  } finally {
    for (const tensor of made) tensor.dispose();
  }
}

/** Names the user's line in the errors that the next op gives while it runs. */
function locate({ channel }: Session, site: Error): void {
  const frames = userFrames(site).map((frame) => frame.replace(/^\s*at /, ""));
  channel.post({ command: ["at", frames.join("\n    at ").slice(0, 1024)] });
}

const tagged = ({ kind, value }: Operand): unknown => (kind ? { [kind]: value } : value);

const statesOf = (operands: readonly Operand[]): TensorState[] =>
  operands.flatMap(({ state }) => state ?? []);

/** `callees` are the functions that the op runs. */
export function runMany(
  op: string,
  inputs: readonly TensorLike[],
  given: object | undefined,
  count: number,
  session = sessionOf(inputs),
  callees: readonly Outcome[] = [],
): Tensor[] {
  const { channel, signatures } = session;
  const attrs = wireAttrs(op, session, given);
  const device = scopedDevice();
  const head = op + exactKey(attrs) + (device === undefined ? "" : JSON.stringify(device));
  return withOperands(session, op, inputs, (operands) => {
    const first = channel.reserveIds(count);
    const prepared = signatures.get(signatureKey(head, operands) ?? "");
    const states: TensorState[] = Array.from({ length: count }, () => ({}));
    const learn = ({ outputs }: Checked) => {
      for (const [at, output] of outputs.entries()) states[at].spec = specOf(output);
    };
    // With no output to carry it, a failure would go unseen.
    const onError = (error: TensorwireError) => {
      if (count === 0) channel.failedSteps.add(error);
    };
    const inRange = ([at, least, greatest]: Checked["ranges"][number]) =>
      (inputs[at] as number) >= least && (inputs[at] as number) <= greatest;
    if (prepared?.ranges.every(inRange)) {
      if (prepared.located) locate(session, callSite());
      const command = [prepared.slot, first, ...operands.map(({ value }) => value)];
      channel.post({ command, inputs: statesOf(operands), outputs: states, onError });
      learn(prepared);
    } else {
      const site = callSite();
      const claim = signatures.claim();
      const options = {
        attrs,
        outputs: count,
        prepare: claim.slot,
        ...(device !== undefined && { device }),
      };
      locate(session, site);
      channel.post({
        command: ["op", first, op, operands.map(tagged), options],
        site,
        inputs: [...callees, ...statesOf(operands)],
        outputs: states,
        onError,
        onValue(checked: Checked) {
          learn(checked);
          // Answers come in order, so the operands' specs are known by now.
          const key = signatureKey(head, operands);
          if (key) signatures.keep(claim, key, checked);
        },
      });
    }
    return states.map((state, at) => owned(new Tensor(session, first + at, state)));
  });
}

export const run = (op: string, inputs: readonly TensorLike[], attrs: object = {}): Tensor =>
  runMany(op, inputs, attrs, 1)[0];

export function runNamed<Name extends string>(
  names: readonly Name[],
  op: string,
  inputs: readonly TensorLike[],
  attrs: object = {},
): Record<Name, Tensor> {
  const outputs = runMany(op, inputs, attrs, names.length);
  return Object.fromEntries(names.map((name, at) => [name, outputs[at]])) as Record<Name, Tensor>;
}

/** For an op whose number of outputs only the server knows. */
export function runList(
  op: string,
  inputs: readonly TensorLike[],
  attrs: object = {},
): Promise<Tensor[]> {
  const session = sessionOf(inputs);
  if (session.traces.length > 0)
    throw premature(`${op}: must be awaited, so it cannot be used while tracing`);
  const { channel } = session;
  const scope = currentScope();
  const first = channel.reserveIds(openEndedIds);
  const options = {
    attrs: wireAttrs(op, session, attrs),
    outputs: null,
    device: scopedDevice() ?? null,
  };
  const checked = withOperands(session, op, inputs, (operands) =>
    channel.ask<Checked>({
      command: ["op", first, op, operands.map(tagged), options],
      inputs: statesOf(operands),
      onError: () => channel.free(first),
    }),
  );
  return resuming(
    checked.then(({ outputs }) =>
      outputs.map((output, at) =>
        owned(new Tensor(session, first + at, { spec: specOf(output) }), scope),
      ),
    ),
  );
}
