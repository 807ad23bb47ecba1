/**
 * Where the sessions of a named group first find each other, on task 0. It gives each its seat in a
 * team, and hears no more of them until one fails or ends.
 */

import { LRUCache } from "lru-cache";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { mostGroups } from "./limits.ts";
import { lateness, type Seat } from "./team.ts";

export interface Party {
  readonly tenant: string;
  readonly key: string;
  readonly session: string;
  /** Tells apart the components of a parallel device, which are members each. */
  readonly replica?: number;
}

export interface Arrival extends Party {
  readonly size: number;
  readonly seconds: number;
}

interface Member {
  readonly session: string;
  readonly replica: number | undefined;
  /** Where it first came from. */
  readonly task: number;
}

export const titleOf = (key: string): string => `group ${quote(key)}`;

export const disagreeOnSize = (title: string, one: number, other: number): StatusError =>
  invalid(`the members of ${title} disagree on its size: ${one} and ${other}`);

const nameOf = ({ session, replica }: Party | Member): string => `${session} ${replica}`;

/** Sessions go by task and then by age, and the components of a parallel device in its order. */
function byRank(a: Member, b: Member): number {
  const place = ({ replica, task }: Member) => (replica === undefined ? task : -1);
  const age = Number(a.session > b.session) - Number(a.session < b.session);
  return place(a) - place(b) || age || (a.replica ?? 0) - (b.replica ?? 0);
}

class Group {
  size: number | undefined;
  broken: StatusError | undefined;
  readonly sessions = new Set<string>();
  /** By name. */
  readonly members = new Map<string, Member>();
  /** Each is called once the group is full or broken. */
  readonly waiters: (() => void)[] = [];

  constructor(
    readonly team: string,
    readonly title: string,
  ) {}

  get isFull(): boolean {
    return this.members.size === this.size;
  }

  get homes(): number[] {
    return this.ranked.map(({ task }) => task);
  }

  /** Whatever an outsider does, it cannot disturb the members. */
  excludes(party: Party): boolean {
    return this.isFull && !this.members.has(nameOf(party));
  }

  seatOf(party: Party): Seat {
    const { team, title, homes } = this;
    return { team, title, homes, rank: this.ranked.map(nameOf).indexOf(nameOf(party)) };
  }

  wake(): void {
    for (const waiter of this.waiters.splice(0)) waiter();
  }

  private get ranked(): Member[] {
    return [...this.members.values()].sort(byRank);
  }
}

export class Coordinator {
  /** Those that a newcomer finds. */
  private readonly groups = new Map<string, Group>();
  /** By session, and then by name. */
  private readonly held = new Map<string, Map<string, Group>>();
  /** A member on another task may be heard from after its session has ended. */
  private readonly ended = new LRUCache<string, true>({ max: 16_384 });
  private groupsMade = 0;

  constructor(
    private readonly breakTeam: (team: string, homes: number[], error: StatusError) => void,
  ) {}

  /** Waits for all the members, unless they have met before. */
  async join(arrival: Arrival, task: number): Promise<Seat> {
    const { size, session, replica, seconds } = arrival;
    const group = this.hold(arrival, true);
    const { title, members } = group;
    group.size ??= size;
    if (size !== group.size) this.break(group, disagreeOnSize(title, group.size, size));
    if (group.broken) throw group.broken;
    if (!members.has(nameOf(arrival))) members.set(nameOf(arrival), { session, replica, task });
    if (group.isFull) group.wake();
    else {
      const expire = () => this.break(group, lateness(title, seconds, group.homes, size));
      const timer = seconds > 0 ? setTimeout(expire, seconds * 1000) : undefined;
      await new Promise<void>((resolve) => group.waiters.push(resolve));
      clearTimeout(timer);
    }
    if (group.broken) throw group.broken;
    return group.seatOf(arrival);
  }

  /** For a member that will miss a collective. */
  fail(party: Party, error: StatusError): void {
    this.break(this.hold(party, true), error);
  }

  abort(party: Party, message: string): void {
    const group = this.hold(party, false);
    this.break(group, new StatusError("ABORTED", `${group.title} was aborted: ${message}`));
  }

  /**
   * Nobody may take a member's place, since it would be at another step. So the rest are told, and
   * the key is free at once for a new group.
   */
  release(session: string): void {
    this.ended.set(session, true);
    for (const [name, group] of this.held.get(session) ?? []) {
      const wasMember = [...group.members.values()].some((member) => member.session === session);
      if (wasMember)
        this.break(group, new StatusError("ABORTED", `a member of ${group.title} has ended`));
      group.sessions.delete(session);
      const isOver = group.sessions.size === 0 || (wasMember && group.isFull);
      if (isOver && this.groups.get(name) === group) this.groups.delete(name);
    }
    this.held.delete(session);
  }

  /** Members that are out of step would mix the values of different calls, so it stays broken. */
  private break(group: Group, error: StatusError): void {
    if (group.broken) return;
    group.broken = error;
    group.wake();
    if (group.isFull) this.breakTeam(group.team, group.homes, error);
  }

  private hold(party: Party, asMember: boolean): Group {
    const { tenant, session, key } = party;
    if (this.ended.has(session)) throw new StatusError("CANCELLED", "the work has ended");
    const name = JSON.stringify([tenant, key]);
    const held = this.held.get(session) ?? new Map<string, Group>();
    if (!held.has(name) && held.size >= mostGroups)
      throw new StatusError("RESOURCE_EXHAUSTED", `a session can use at most ${mostGroups} groups`);
    const group =
      held.get(name) ??
      this.groups.get(name) ??
      new Group(`group ${this.groupsMade++}`, titleOf(key));
    if (asMember && group.excludes(party)) {
      const message = `${group.title} has its ${group.size} members already; choose another key`;
      throw new StatusError("FAILED_PRECONDITION", message);
    }
    if (group.sessions.size === 0) this.groups.set(name, group);
    this.held.set(session, held.set(name, group));
    group.sessions.add(session);
    return group;
  }
}
