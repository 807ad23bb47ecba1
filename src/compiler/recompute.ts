/**
 * Lets a kernel compute again what it could load, when it already loads all that this takes. The
 * backward pass of an activation then reads one saved tensor, not one for each op.
 */

import { type Operand, type PrimitiveNode, scalarFunctions } from "../ir/primitives.ts";
import { mayReach } from "../ir/sizes/arithmetic.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { isWhole } from "../ir/view.ts";
import { type Group, mostNodesInKernel } from "./fusion.ts";

/** About as many additions as take the time of storing an element and loading it again. */
const mostAddedCost = 40;
/** Smaller tensors stay in cache. */
const leastElements = 1 << 16;

const isUniform = ({ view }: Operand<Dim>): boolean => view.strides.every((stride) => stride === 0);

function recomputedIn({ nodes, domain }: Group): PrimitiveNode<Dim>[] {
  if (!domain || !mayReach(domain.count, leastElements)) return [];
  const isFull = ({ node, view }: Operand<Dim>) =>
    node.count === domain.count && isWhole(view, node.count);
  const own = new Set(nodes);
  const loads = nodes.flatMap(({ operands }) => operands).filter(({ node }) => !own.has(node));
  const irregular = new Set(loads.filter((load) => !isFull(load)).map(({ node }) => node));
  const loaded = new Set(loads.map(({ node }) => node).filter((node) => !irregular.has(node)));
  const added = new Set<PrimitiveNode<Dim>>();

  for (const target of [...loaded].sort((a, b) => a.id - b.id)) {
    const needed = new Set<PrimitiveNode<Dim>>();
    let cost = 0;
    const canCompute = (node: PrimitiveNode<Dim>): boolean => {
      if (node.primitive.kind !== "map" || irregular.has(node)) return false;
      cost += scalarFunctions[node.primitive.fn].cost ?? 1;
      needed.add(node);
      return cost <= mostAddedCost && node.operands.every(isAtHand);
    };
    const isAtHand = (operand: Operand<Dim>): boolean => {
      const { node } = operand;
      if (!isFull(operand)) return isUniform(operand) && node.count === 1 && !own.has(node);
      return loaded.has(node) || added.has(node) || needed.has(node) || canCompute(node);
    };
    if (!canCompute(target) || nodes.length + added.size + needed.size > mostNodesInKernel)
      continue;
    for (const node of needed) added.add(node);
  }
  return [...added];
}

export function withRecomputing(group: Group): Group {
  const borrowed = recomputedIn(group);
  if (borrowed.length === 0) return group;
  const nodes = [...group.nodes, ...borrowed].sort((a, b) => a.id - b.id);
  return { ...group, nodes, borrowed: new Set(borrowed) };
}
