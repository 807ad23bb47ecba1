/**
 * Puts numbers in place of a template's open sizes. What has none is shared between the plans, so
 * a device can keep what it has worked out for such a kernel.
 */

import { writeElement } from "../core/host-tensor.ts";
import type { Operand, Primitive, PrimitiveGraph, PrimitiveNode } from "../ir/primitives.ts";
import { isThin, productOf } from "../ir/product.ts";
import { Binding, type Dim, isNumber } from "../ir/sizes/expression.ts";
import type { View } from "../ir/view.ts";
import type { FusedKernel, Kernel } from "./kernel.ts";
import { type Location, layOut } from "./memory.ts";
import { makeTemplate, type Plan, type PlanOptions, type Template } from "./plan.ts";

type Node = PrimitiveNode<Dim>;

function mapPrimitive(primitive: Primitive<Dim>, of: (size: Dim) => number): Primitive {
  switch (primitive.kind) {
    case "reduce": {
      const { length, inner, block } = primitive.reduction;
      return {
        ...primitive,
        reduction: { length: of(length), inner: of(inner), block: of(block) },
      };
    }
    case "assemble":
      return { ...primitive, places: primitive.places.map((view) => mapView(view, of)) };
    case "checkIndex":
    case "scatterAdd":
    case "scatterSet":
      return { ...primitive, size: of(primitive.size) };
    case "constant":
      return { kind: "constant", bytes: primitive.bytes };
    default:
      return primitive;
  }
}

function mapView({ shape, strides, offset }: View<Dim>, of: (size: Dim) => number): View {
  return { shape: shape.map(of), strides: strides.map(of), offset: of(offset) };
}

/** Maps one kernel. The nodes that it only reads become buffers, with no operands of their own. */
class KernelMapper {
  private readonly nodes: PrimitiveNode[] = [];

  constructor(private readonly of: (size: Dim) => number) {}

  kernel(kernel: Kernel<Dim>): Kernel {
    if (kernel.kind === "fused") return this.fused(kernel);
    const node = this.computed(kernel.node);
    return { kind: "routine", node, epilogue: kernel.epilogue && this.fused(kernel.epilogue) };
  }

  computed(node: Node): PrimitiveNode {
    return this.copy(node, node.operands.map(this.operand));
  }

  private fused(kernel: FusedKernel<Dim>): FusedKernel {
    const { nodes, extents, reduction, loads, stores, terms } = kernel;
    return {
      kind: "fused",
      nodes: nodes.map((node) => this.computed(node)),
      extents: extents.map(this.of),
      reduction: reduction && { loop: reduction.loop, block: this.of(reduction.block) },
      terms,
      loads: loads.map(this.operand),
      stores: stores.map((store) => ({ ...this.operand(store), term: store.term })),
    };
  }

  private readonly operand = ({ node, view }: Operand<Dim>): Operand => ({
    node: this.nodes.find(({ id }) => id === node.id) ?? this.copy(node, []),
    view: mapView(view, this.of),
  });

  private copy({ id, primitive, dtype, count, op }: Node, operands: Operand[]): PrimitiveNode {
    const made = {
      id,
      primitive: mapPrimitive(primitive, this.of),
      operands,
      dtype,
      count: this.of(count),
      op,
    };
    this.nodes.push(made);
    return made;
  }
}

/** A product that turns out to have few rows has a kernel of its own, which takes no epilogue. */
function fitted(kernel: Kernel): Kernel[] {
  if (kernel.kind === "fused" || !kernel.epilogue || !isThin(productOf(kernel.node)))
    return [kernel];
  const { node, epilogue } = kernel;
  const stores = epilogue.stores.filter((store) => store.node !== node);
  return [
    { kind: "routine", node },
    { ...epilogue, stores },
  ];
}

function isFixed(kernel: Kernel<Dim>): kernel is Kernel {
  let isOpen = false;
  const note = (size: Dim): number => {
    isOpen ||= !isNumber(size);
    return 0;
  };
  new KernelMapper(note).kernel(kernel);
  return !isOpen;
}

export class Binder {
  /** For each kernel, itself if it has no open size. */
  private readonly fixed: readonly (Kernel | undefined)[];
  private readonly shared: ReadonlySet<Kernel> | undefined;
  private readonly openLocations: readonly number[];

  constructor(
    private readonly template: Template,
    isOpen: boolean,
  ) {
    this.fixed = template.kernels.map((each) =>
      !isOpen || isFixed(each) ? (each as Kernel) : undefined,
    );
    this.shared = isOpen ? new Set(this.fixed.flatMap((kernel) => kernel ?? [])) : undefined;
    this.openLocations = template.locations.flatMap((each, id) =>
      each && !isNumber(each.bytes) ? [id] : [],
    );
  }

  bind({ of }: Binding): Plan {
    const { template } = this;
    const { fused, kernels, parameterDTypes, outputs, openBuffers, openOwners } = template;
    const locations = template.locations.slice() as (Location | undefined)[];
    for (const id of this.openLocations) {
      const location = template.locations[id] as Location<Dim>;
      locations[id] = { ...location, bytes: of(location.bytes) };
    }
    const arenaBytes = layOut(openBuffers, of, template.arenaBytes, locations);
    for (const [node, owner] of openOwners) locations[node] = locations[owner];
    const bound: Kernel[] = [];
    let { commitAt } = template;
    for (const [at, kernel] of kernels.entries()) {
      const fixed = this.fixed[at];
      const parts = fixed ? [fixed] : fitted(new KernelMapper(of).kernel(kernel));
      if (at < template.commitAt) commitAt += parts.length - 1;
      for (const part of parts) bound.push(part);
    }
    return {
      fused,
      kernels: bound,
      shared: this.shared,
      commitAt,
      overwritten: template.overwritten,
      locations,
      parameterDTypes,
      constants: this.constants(of),
      arenaBytes,
      resultBytes: template.resultBytes.map(of),
      outputs,
      checks: template.checks.map((node) => new KernelMapper(of).computed(node)),
    };
  }

  private constants(of: Binding["of"]): Uint8Array {
    const { constants, openConstants } = this.template;
    if (openConstants.length === 0) return constants;
    const view = new DataView(constants.slice().buffer);
    for (const [offset, { value, dtype }] of openConstants)
      writeElement(view, offset, dtype, of(value));
    return new Uint8Array(view.buffer);
  }
}

/** For a graph that has no open size. */
export function makePlan(graph: PrimitiveGraph<Dim>, options: PlanOptions): Plan {
  return new Binder(makeTemplate(graph, options), false).bind(new Binding([]));
}
