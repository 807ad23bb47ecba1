/**
 * Groups primitives into kernels. Walking back from the outputs, each node joins its first users if
 * it can. Every edge between groups then points to a greater depth, so groups cannot form a cycle.
 */

import {
  barrierOp,
  decodingOp,
  type Operand,
  type PrimitiveGraph,
  type PrimitiveNode,
} from "../ir/primitives.ts";
import { type Dim, hintOf } from "../ir/sizes/expression.ts";
import { collapseView, isWhole } from "../ir/view.ts";
import { type Domain, domainOf, foldsWholeRows, perRow, unify } from "./domain.ts";

/** Larger kernels compile slowly and spill registers. */
export const mostNodesInKernel = 64;

export interface Group {
  /** In an order in which they can run. */
  readonly nodes: PrimitiveNode<Dim>[];
  /** Null for a node that has a routine of its own, such as matmul. */
  readonly domain: Domain | null;
  /** How many kernels must run after this one. */
  readonly depth: number;
  /** Those of its nodes that belong to an earlier group, and that it computes again. */
  readonly borrowed?: ReadonlySet<PrimitiveNode<Dim>>;
}

interface Use {
  readonly user: PrimitiveNode<Dim>;
  readonly operand: Operand<Dim>;
}

export const isGiven = ({ primitive }: PrimitiveNode<Dim>): boolean =>
  primitive.kind === "parameter" || primitive.kind === "constant";

const isFusable = ({ primitive }: PrimitiveNode<Dim>): boolean =>
  primitive.kind === "map" || primitive.kind === "reduce";

function readsInOrder({ node, view }: Operand<Dim>): boolean {
  return isWhole(view, node.count);
}

function repeatsAlongRows({ node, view }: Operand<Dim>, length: Dim | undefined): boolean {
  const { shape, strides } = collapseView(view);
  if (view.offset !== 0 || shape.at(-1) !== length || strides.at(-1) !== 0) return false;
  return readsInOrder({
    node,
    view: { shape: shape.slice(0, -1), strides: strides.slice(0, -1), offset: 0 },
  });
}

/** For the nodes that hold one value per row of a reduction, the length of those rows. */
function rowLengths(nodes: readonly PrimitiveNode<Dim>[]): Map<PrimitiveNode<Dim>, Dim> {
  const lengths = new Map<PrimitiveNode<Dim>, Dim>();
  for (const node of nodes) {
    const { primitive, operands } = node;
    if (primitive.kind === "reduce" && foldsWholeRows(primitive.reduction)) {
      lengths.set(node, primitive.reduction.length);
    } else if (primitive.kind === "map") {
      const source = operands.find((operand) => lengths.has(operand.node) && readsInOrder(operand));
      if (source) lengths.set(node, lengths.get(source.node) as Dim);
    }
  }
  return lengths;
}

/** The groups that the outputs and checks need, in an order in which they can run. */
export function groupNodes(graph: PrimitiveGraph<Dim>, fuse: boolean): Group[] {
  const lengths = rowLengths(graph.nodes);
  const uses = new Map<PrimitiveNode<Dim>, Use[]>();
  for (const root of [...graph.outputs, ...graph.checks.keys()]) uses.set(root, []);
  const groupOf = new Map<PrimitiveNode<Dim>, Group>();
  const userGroup = ({ user }: Use) => groupOf.get(user) as Group;

  /** The node's domain as this use needs it, or null if the use must go through memory. */
  function domainFor(
    node: PrimitiveNode<Dim>,
    domain: Domain,
    { user, operand }: Use,
  ): Domain | null {
    if (!isFusable(user) || (domain.reduction && !foldsWholeRows(domain.reduction))) return null;
    const length = lengths.get(node);
    if (readsInOrder(operand)) return domain;
    if (length === undefined || !repeatsAlongRows(operand, length)) return null;
    return domain.reduction ? domain : perRow(domain, length);
  }

  function joined(node: PrimitiveNode<Dim>, own: Domain, firstUses: readonly Use[]): Group | null {
    const groups = [...new Set(firstUses.map(userGroup))];
    const nodes = [node, ...groups.flatMap((group) => group.nodes)];
    if (nodes.length > mostNodesInKernel) return null;
    const domains = [
      ...firstUses.map((use) => domainFor(node, own, use)),
      ...groups.map((g) => g.domain),
    ];
    // The largest goes first, since it says what the rows are that smaller ones run once for.
    domains.sort((a, b) => hintOf(b?.count ?? 0) - hintOf(a?.count ?? 0));
    const domain = domains.reduce((a, b) => a && b && unify(a, b));
    return domain && { nodes: nodes.sort((a, b) => a.id - b.id), domain, depth: groups[0].depth };
  }

  for (const node of graph.nodes.toReversed()) {
    const nodeUses = uses.get(node);
    if (!nodeUses || isGiven(node) || node.count === 0) continue;
    const depth = nodeUses.reduce((deepest, use) => Math.max(deepest, userGroup(use).depth), -1);
    const firstUses = nodeUses.filter((use) => userGroup(use).depth === depth);
    const domain = isFusable(node) ? domainOf(node) : null;
    const shared = fuse && domain && depth >= 0 ? joined(node, domain, firstUses) : null;
    const group = shared ?? { nodes: [node], domain, depth: depth + 1 };
    for (const member of group.nodes) groupOf.set(member, group);
    for (const operand of node.operands) {
      if (!uses.has(operand.node)) uses.set(operand.node, []);
      uses.get(operand.node)?.push({ user: node, operand });
    }
  }
  return inRunningOrder(groupOf);
}

/** Runs a group as soon as its operands are ready, while they are still in cache. */
function inRunningOrder(groupOf: ReadonlyMap<PrimitiveNode<Dim>, Group>): Group[] {
  const lastId = ({ nodes }: Group) => nodes[nodes.length - 1].id;
  const groups = [...new Set(groupOf.values())].sort((a, b) => lastId(b) - lastId(a));
  const users = new Map<Group, Group[]>(groups.map((group) => [group, []]));
  const waitingFor = new Map<Group, number>();
  for (const group of groups) {
    const read = group.nodes.flatMap(({ operands }) =>
      operands.map(({ node }) => groupOf.get(node)),
    );
    const sources = new Set(read.filter((source) => source && source !== group) as Group[]);
    for (const source of sources) users.get(source)?.push(group);
    waitingFor.set(group, sources.size);
  }
  // Decoding waits for its first reader, or all of a model's weights would be dense at once.
  const turnOf = (group: Group): number =>
    group.nodes[group.nodes.length - 1].op === decodingOp
      ? (users.get(group) ?? []).reduce(
          (first, user) => Math.min(first, turnOf(user)),
          Number.MAX_VALUE,
        )
      : lastId(group);
  // So does a barrier, for all earlier work. What a checkpoint computes again is then short-lived.
  const barrierIn = ({ nodes }: Group) => nodes.findLast(({ op }) => op === barrierOp);
  const inLine = groups
    .filter((group) => waitingFor.get(group) === 0)
    .map((group) => ({ group, turn: barrierIn(group)?.id ?? turnOf(group) }))
    .sort((a, b) => b.turn - a.turn);
  const [ready, order]: Group[][] = [[], []];
  const next = () => ready.pop() ?? inLine.pop()?.group;
  for (let group = next(); group; group = next()) {
    order.push(group);
    for (const user of users.get(group) ?? []) {
      const left = (waitingFor.get(user) as number) - 1;
      waitingFor.set(user, left);
      if (left > 0) continue;
      const turn = barrierIn(user)?.id;
      if (turn === undefined) ready.push(user);
      else
        inLine.splice(inLine.findLastIndex((each) => each.turn > turn) + 1, 0, {
          group: user,
          turn,
        });
    }
  }
  return order;
}
