/** Puts numbers in place of a template's open sizes. The plan shares all else with the template. */

import { writeElement } from "../core/host-tensor.ts";
import { Binding, Symbols } from "../ir/sizes/expression.ts";
import type { Lowered } from "./lower.ts";
import { layOut } from "./memory.ts";
import type { Plan } from "./plan.ts";
import type { Aliasing } from "./schedule.ts";
import { makeTemplate, type Template } from "./template.ts";

export function bind(template: Template, { at: sizeAt, isEmpty }: Binding): Plan {
  const { kernelSizes, openLifetimes, openConstants, ...plan } = template;
  if (isEmpty) return plan;
  const bytes = plan.buffers.bytes.map(sizeAt);
  const positions = plan.buffers.positions.slice();
  const constants = openConstants.length > 0 ? new Uint8Array(plan.constants) : plan.constants;
  for (const [offset, value, dtype] of openConstants)
    writeElement(new DataView(constants.buffer), offset, dtype, sizeAt(value));
  return {
    ...plan,
    kernels: plan.kernels.map((text, kernel) => {
      const sizes = kernelSizes[kernel];
      let next = 0;
      return sizes.length === 0 ? text : text.replaceAll("?", () => `${sizeAt(sizes[next++])}`);
    }),
    buffers: { spaces: plan.buffers.spaces, positions, bytes },
    constants,
    arenaBytes: layOut(openLifetimes, bytes, plan.arenaBytes, positions),
    resultBytes: plan.resultBytes.map(sizeAt),
    rooms: plan.rooms.map(([output, axis, capacity]) => [output, axis, sizeAt(capacity)]),
    checks: plan.checks.map(sizeAt),
  };
}

/** For a graph that has no open size. */
export function makePlan(graph: Lowered, options: Aliasing & { fuse: boolean }): Plan {
  return bind(makeTemplate(graph, options, options.fuse), new Binding(new Symbols([]), []));
}
