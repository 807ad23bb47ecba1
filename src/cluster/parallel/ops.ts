/** The ops that put tensors onto a parallel device, and take them off. */

import { isKnown, type PartialShape, shapesAgree } from "../../core/shape.ts";
import { formatSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid, StatusError } from "../../core/status.ts";
import { allOrNone } from "../../core/waiting.ts";
import { shortName } from "../../devices/backend.ts";
import * as attr from "../../ops/attrs.ts";
import type { Tensor } from "../../ops/context.ts";
import { defineMultiOp } from "../../ops/define.ts";
import { withDevice } from "../../ops/placement.ts";
import { zerosLike } from "../../ops/table/arrays/creation.ts";
import { shapeOnly } from "../../ops/table/arrays/structure.ts";
import { variation } from "../../ops/variation.ts";
import { releaseValues, retained } from "../../runtime/delegate.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import type { EffectHandler } from "../../runtime/effects.ts";
import { contentsOn } from "../../runtime/placement/mirrors.ts";
import type { ParallelDevice } from "./device.ts";
import { componentsOf, isParallelName } from "./names.ts";
import { componentOf } from "./tensor.ts";

const parallel = attr.string("The full name of a parallel device.");

/** A size in which the components differ is unknown. */
function commonShape(specs: readonly TensorSpec[]): PartialShape {
  const [first, ...rest] = specs.map(({ shape }) => shape);
  if (first === null || rest.includes(null)) return null;
  if (rest.some((shape) => shape?.length !== first.length)) {
    const got = specs.slice(0, 8).map(formatSpec).join(", ");
    throw new StatusError("UNIMPLEMENTED", `the components must have one rank, got ${got}`);
  }
  return first.map((size, axis) => (rest.every((shape) => shape?.[axis] === size) ? size : null));
}

const pack = defineMultiOp({
  name: "pack",
  namespace: "raw",
  doc: "A parallel tensor from its components.",
  inputs: ["...xs"],
  standalone: ["xs"],
  attrs: { parallel, equal: attr.withDefault(attr.bool("They all hold the same values."), false) },
  outputs: ["output"],
  hasEffects: true,
  checksValues: true,
  homes: ({ parallel }) => [parallel],
  variation({ attrs, inputs: specs }, inputs) {
    const inherited = inputs.reduce((all, input) => all | input.variation, 0) & ~variation.state;
    if (attrs.equal || inputs.every((input) => input === inputs[0])) return [inherited];
    const isEven = specs.every(({ shape }) => shapesAgree(shape, specs[0].shape));
    return [inherited | variation.own | (isEven ? 0 : variation.uneven)];
  },
  infer({ xs, parallel }) {
    const count = componentsOf(parallel).length;
    if (xs.length !== count)
      throw invalid(`needs a tensor for each of ${count} components, got ${xs.length}`);
    const odd = xs.find(({ dtype }) => dtype !== xs[0].dtype);
    if (odd) throw invalid(`needs one dtype, got ${xs[0].dtype} and ${odd.dtype}`, "dtype");
    return [{ dtype: xs[0].dtype, shape: commonShape(xs) }];
  },
  gradient: {
    xs({ xs, upstreams, parallel }): Tensor[] {
      const shapes = xs.map(({ shape }) => shape);
      const sizes = shapes.every(isKnown) ? shapes.flat() : null;
      return unpack(upstreams[0] as Tensor, { parallel, sizes });
    },
  },
});

const unpack = defineMultiOp({
  name: "unpack",
  namespace: "raw",
  doc: "The components of a parallel tensor, each on its own device.",
  inputs: ["x"],
  attrs: {
    parallel,
    sizes: attr.optional(attr.list(attr.size(), "Their shapes end to end, if they differ.")),
  },
  outputs: "list",
  hasEffects: true,
  checksValues: true,
  homes: ({ parallel }) => componentsOf(parallel),
  variation: ({ attrs }, [x]) =>
    componentsOf(attrs.parallel as string).map((name) => (isParallelName(name) ? x.variation : 0)),
  infer({ x, parallel, sizes }) {
    const components = componentsOf(parallel);
    const rank = (sizes?.length ?? 0) / components.length;
    return components.map((_, at) => {
      const shape = sizes?.slice(at * rank, (at + 1) * rank) ?? x.shape;
      if (Number.isInteger(rank) && shapesAgree(shape, x.shape)) return { dtype: x.dtype, shape };
      throw invalid(`sizes must hold a shape for each component of ${formatSpec(x)}`);
    });
  },
  gradient: {
    x({ upstreams, outputs, parallel }): Tensor {
      const zeros = (like: Tensor) => withDevice(like.device, () => zerosLike(shapeOnly(like)));
      const parts = upstreams.map((upstream, at) => upstream ?? zeros(outputs[at]));
      return pack(parts, { parallel })[0];
    },
  },
});

export function packer(devices: DeviceSet): EffectHandler {
  return {
    check({ attrs }, inputs) {
      const { components } = devices.get(attrs.parallel as string) as ParallelDevice;
      for (const [at, { device }] of inputs.entries()) {
        const { name } = components[at];
        if (device === undefined || device === name) continue;
        if (isParallelName(device)) throw invalid(`input ${at} is a parallel tensor already`);
        if (isParallelName(name)) throw invalid(`input ${at} must be on ${shortName(name)}`);
      }
    },
    async runEffect({ attrs }, inputs, runContext) {
      const device = devices.get(attrs.parallel as string) as ParallelDevice;
      const moving = inputs.map(async ({ dtype, shape }, at) => {
        const contents = await contentsOn(device.components[at], inputs[at], runContext);
        return retained({ dtype, shape, contents });
      });
      const moved = await allOrNone(moving, (value) => releaseValues([value]));
      return [{ ...moved[0], contents: device.pack(moved) }];
    },
  };
}

export function unpacker(devices: DeviceSet): EffectHandler {
  return {
    check({ attrs }, [{ device }]) {
      if (device === attrs.parallel) return;
      const where = device === undefined ? "a number" : `one on ${shortName(device)}`;
      throw invalid(`needs a tensor on ${shortName(attrs.parallel as string)}, got ${where}`);
    },
    async runEffect({ attrs, outputs }, [input], runContext) {
      const contents = await contentsOn(devices.get(attrs.parallel as string), input, runContext);
      const whole = { dtype: input.dtype, shape: input.shape, contents };
      const parts = outputs.map((_, at) => componentOf(whole, at));
      const odd = parts.findIndex((part, at) => !shapesAgree(part.shape, outputs[at].shape));
      if (odd < 0) return parts.map(retained);
      throw invalid(
        `component ${odd} is ${formatSpec(parts[odd])}, not ${formatSpec(outputs[odd])}`,
      );
    },
  };
}
