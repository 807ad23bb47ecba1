/**
 * Where the members of a group meet, on task 0. MPI can neither cancel a collective nor tell one
 * from another, so members first agree here, where a deadline or an abort can still stop them.
 */

import { LRUCache } from "lru-cache";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { mostGroups } from "./limits.ts";

export interface Party {
  readonly tenant: string;
  /** Null for the components of one run of a parallel device. */
  readonly key: string | null;
  /** A session, or that run. */
  readonly holder: string;
  /** Tells the holder's members apart. */
  readonly replica?: number;
}

export interface Arrival extends Party {
  readonly size: number;
  readonly seconds: number;
  /** What the members must agree on, in words: the op, each input, and the call's line. */
  readonly terms: readonly string[];
}

export interface Meeting {
  readonly id: number;
  readonly rank: number;
  /** The task of each member, by rank. */
  readonly homes: readonly number[];
}

interface Member {
  readonly holder: string;
  readonly replica: number | undefined;
  /** Where it first came from. */
  readonly task: number;
}

interface Waiter<Answer> {
  readonly task: number;
  resolve(answer: Answer): void;
  reject(error: StatusError): void;
}

const nameOf = ({ holder, replica }: Party | Member): string => `${holder} ${replica}`;
const groupOf = ({ tenant, key, holder }: Party): string =>
  JSON.stringify([tenant, key ?? [holder]]);

/** Sessions go by task and then by age, and the components of a parallel device in its order. */
function byRank(a: Member, b: Member): number {
  const place = ({ replica, task }: Member) => (replica === undefined ? task : -1);
  const age = Number(a.holder > b.holder) - Number(a.holder < b.holder);
  return place(a) - place(b) || age || (a.replica ?? 0) - (b.replica ?? 0);
}

class Group {
  size: number | undefined;
  terms: readonly string[] = [];
  broken: StatusError | undefined;
  readonly holders = new Set<string>();
  readonly members = new Map<string, Member>();
  /** In the order of their arrival, by name. */
  readonly arrived = new Map<string, Waiter<Meeting>>();
  /** One for each task that is ready to enter MPI. */
  readonly ready: Waiter<number>[] = [];

  constructor(readonly title: string) {}

  get isFull(): boolean {
    return this.members.size === this.size;
  }

  /** Whatever an outsider does, it cannot disturb the members. */
  excludes(party: Party): boolean {
    return this.isFull && !this.members.has(nameOf(party));
  }

  /** Members that are out of step would mix the values of different calls, so it stays broken. */
  break(error: StatusError): void {
    this.broken ??= error;
    for (const waiter of [...this.arrived.values(), ...this.ready.splice(0)])
      waiter.reject(this.broken);
    this.arrived.clear();
  }

  /** `add` must keep the waiter where `break` finds it. */
  wait<Answer>(
    task: number,
    seconds: number,
    late: () => string,
    add: (waiter: Waiter<Answer>) => void,
  ): Promise<Answer> {
    const expire = () =>
      this.break(
        new StatusError("DEADLINE_EXCEEDED", `${this.title} waited ${seconds} s, ${late()}`),
      );
    const timer = seconds > 0 ? setTimeout(expire, seconds * 1000) : undefined;
    return new Promise<Answer>((resolve, reject) => add({ task, resolve, reject })).finally(() =>
      clearTimeout(timer),
    );
  }
}

export class Coordinator {
  /** Those that a newcomer finds. */
  private readonly groups = new Map<string, Group>();
  /** By holder, and then by name. */
  private readonly held = new Map<string, Map<string, Group>>();
  /** A member on another task may be heard from after its holder has ended. */
  private readonly ended = new LRUCache<string, true>({ max: 16_384 });
  private readonly turnsGiven = new Map<number, number>();
  private meetingsHeld = 0;

  /** Waits for all the members. */
  meet(arrival: Arrival, task: number): Promise<Meeting> {
    const { size, terms, holder, replica, seconds } = arrival;
    const group = this.hold(arrival, (group) => group.excludes(arrival));
    const { title, arrived, members } = group;
    group.size ??= size;
    if (size !== group.size)
      group.break(
        invalid(`the members of ${title} disagree on its size: ${group.size} and ${size}`),
      );
    if (arrived.size === 0) group.terms = terms;
    const odd = terms.findIndex((term, at) => term !== group.terms[at]);
    const advice = terms[odd]?.startsWith("a call")
      ? "; if the two are meant to meet, give both the same instance"
      : "";
    if (odd >= 0)
      group.break(
        invalid(
          `the members of ${title} disagree: one has ${group.terms[odd]}, and another ${terms[odd]}${advice}`,
        ),
      );
    if (group.broken) throw group.broken;

    const name = nameOf(arrival);
    if (!members.has(name)) members.set(name, { holder, replica, task });
    const late = () => {
      const tasks = new Set([...arrived.values()].map((waiter) => waiter.task));
      return `but only ${arrived.size} of its ${size} members came, from task ${[...tasks].join(", ")}`;
    };
    return group.wait(task, seconds, late, (waiter) => {
      if (arrived.set(name, waiter).size === size) this.convene(group);
    });
  }

  /** Waits for all the meeting's tasks, and gives this one its turn in MPI. */
  line(party: Party, tasks: number, seconds: number, task: number): Promise<number> {
    const group = this.hold(party);
    if (group.broken) throw group.broken;
    const late = () => `but only ${group.ready.length} of its ${tasks} tasks became ready`;
    return group.wait(task, seconds, late, (waiter) => {
      if (group.ready.push(waiter) < tasks) return;
      for (const { task, resolve } of group.ready.splice(0)) {
        const turn = this.turnsGiven.get(task) ?? 0;
        this.turnsGiven.set(task, turn + 1);
        resolve(turn);
      }
    });
  }

  /** For a member that will miss a collective. */
  fail(party: Party, error: StatusError, task: number): void {
    const group = this.hold(party, (known) => known.excludes(party));
    const code = error.code === "CANCELLED" ? "ABORTED" : error.code;
    const message = `a member of ${group.title} failed on task ${task}: ${error.message}`;
    group.break(new StatusError(code, message, error.reason));
  }

  abort(party: Party, message: string): void {
    const group = this.hold(party);
    group.break(new StatusError("ABORTED", `${group.title} was aborted: ${message}`));
  }

  /**
   * Nobody may take a member's place, since it would be at another step. So the rest are told, and
   * the key is free at once for a new group.
   */
  release(holder: string): void {
    this.ended.set(holder, true);
    for (const [name, group] of this.held.get(holder) ?? []) {
      const wasMember = [...group.members.values()].some((member) => member.holder === holder);
      if (wasMember)
        group.break(new StatusError("ABORTED", `a member of ${group.title} has ended`));
      group.holders.delete(holder);
      const isOver = group.holders.size === 0 || (wasMember && group.isFull);
      if (isOver && this.groups.get(name) === group) this.groups.delete(name);
    }
    this.held.delete(holder);
  }

  private convene({ arrived, members }: Group): void {
    const ranked = [...members.values()].sort(byRank);
    const waiters = ranked.map((member) => arrived.get(nameOf(member)) as Waiter<Meeting>);
    const [id, homes] = [this.meetingsHeld++, waiters.map(({ task }) => task)];
    arrived.clear();
    for (const [rank, waiter] of waiters.entries()) waiter.resolve({ id, rank, homes });
  }

  private hold(party: Party, refuses?: (group: Group) => boolean): Group {
    const { holder, key } = party;
    if (this.ended.has(holder)) throw new StatusError("CANCELLED", "the work has ended");
    const [name, held] = [groupOf(party), this.held.get(holder) ?? new Map<string, Group>()];
    if (!held.has(name) && held.size >= mostGroups)
      throw new StatusError("RESOURCE_EXHAUSTED", `a session can use at most ${mostGroups} groups`);
    const group =
      held.get(name) ??
      this.groups.get(name) ??
      new Group(key === null ? "the parallel device" : `group ${quote(key)}`);
    if (refuses?.(group)) {
      const message = `${group.title} has its ${group.size} members already; choose another key`;
      throw new StatusError("FAILED_PRECONDITION", message);
    }
    if (group.holders.size === 0) this.groups.set(name, group);
    this.held.set(holder, held.set(name, group));
    group.holders.add(holder);
    return group;
  }
}
