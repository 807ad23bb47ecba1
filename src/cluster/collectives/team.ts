/**
 * One task's view of a team: members whose ranks and tasks are settled. Each bucket of each call is
 * a round, on which the tasks vote among themselves before any bytes move. MPI cannot call a message
 * back, so a vote is final: either every task votes and all transfer, or one refuses and none does.
 */

import { asStatus, invalid, StatusError } from "../../core/status.ts";
import { ownTask } from "../../devices/backend.ts";
import { type Computed, releaseValues, retained } from "../../runtime/delegate.ts";
import type { Storage } from "../../runtime/memory-account.ts";

/** It lies on the host. */
export type Part = Computed<Storage>;

export interface Seat {
  readonly team: string;
  /** What errors call the team. */
  readonly title: string;
  readonly rank: number;
  /** The task of each member, by rank. */
  readonly homes: readonly number[];
}

/** Says that all of a task's members have come, and that it has the memory for their results. */
export interface Vote {
  /** What the members must agree on, in words: the op, each input, and the call's line. */
  readonly terms: readonly string[];
  /** The first of the tags on which it will receive. */
  readonly tag: number;
}

/** How a team speaks to its other tasks. What is said to one arrives in order. */
export interface Voice {
  vote(tasks: readonly number[], round: string, vote: Vote): void;
  /** Answers their votes. */
  refuse(tasks: readonly number[], round: string, error: StatusError): void;
}

/** Casts this task's vote, and gives every task's tag. */
export type Agree = (tag: number) => Promise<Map<number, number>>;

/** Makes the results from the parts of this task's members, which are in the order of rank. */
export type Move = (parts: ReadonlyMap<number, readonly Part[]>, agree: Agree) => Promise<Part[]>;

/** How long a broken team's members wait for votes that may be on their way. */
const lastVotesMs = 2000;

export function lateness(
  title: string,
  seconds: number,
  came: readonly number[],
  size: number,
): StatusError {
  const who = `only ${came.length} of its ${size} members came, from task ${[...new Set(came)].join(", ")}`;
  const fact = came.length < size ? who : "its tensors were still on their way";
  return new StatusError("DEADLINE_EXCEEDED", `${title} waited ${seconds} s, but ${fact}`);
}

function disagreement(title: string, ours: readonly string[], theirs: readonly string[]) {
  const longer = ours.length > theirs.length ? ours : theirs;
  const odd = longer.findIndex((_, at) => ours[at] !== theirs[at]);
  if (odd < 0) return undefined;
  const [one = "other tensors", other = "other tensors"] = [ours[odd], theirs[odd]];
  const advice = other.startsWith("a call")
    ? "; if the two are meant to meet, give both the same instance"
    : "";
  return invalid(`the members of ${title} disagree: one has ${one}, and another ${other}${advice}`);
}

interface Waiter<T> {
  resolve(value: T): void;
  reject(error: unknown): void;
}

class Round {
  terms: readonly string[] | undefined;
  /** Of this task's members, by rank. */
  readonly parts = new Map<number, readonly Part[]>();
  readonly waiters: Waiter<Part[]>[] = [];
  /** The votes so far, by task. */
  readonly votes = new Map<number, Vote>();
  /** Set while this task has voted and waits for the rest. */
  count: (Waiter<void> & { readonly tasks: number }) | undefined;

  add(task: number, vote: Vote): void {
    this.votes.set(task, vote);
    if (this.votes.size === this.count?.tasks) this.count.resolve();
  }

  dismiss(error: unknown): void {
    for (const waiter of this.waiters.splice(0)) waiter.reject(error);
  }
}

export class Team {
  broken: StatusError | undefined;
  private readonly rounds = new Map<string, Round>();
  /** By rank. */
  private readonly callsMade = new Map<number, number>();

  constructor(
    private readonly voice: Voice,
    /** Is called once it is broken and has no round under way. */
    private readonly onOver: () => void,
  ) {}

  /** Numbers a member's calls, which is how those of different members are matched. */
  nextCall({ rank }: Seat): number {
    const call = this.callsMade.get(rank) ?? 0;
    this.callsMade.set(rank, call + 1);
    return call;
  }

  /** The last of a task's members to come does the work, and all share its results. */
  async share(
    seat: Seat,
    name: string,
    terms: readonly string[],
    parts: readonly Part[],
    move: Move,
  ): Promise<Part[]> {
    if (this.broken) throw this.broken;
    const round = this.roundFor(name);
    round.terms ??= terms;
    this.require(disagreement(seat.title, round.terms, terms));
    const results = new Promise<Part[]>((resolve, reject) =>
      round.waiters.push({ resolve, reject }),
    );
    round.parts.set(seat.rank, parts.map(retained));
    if (round.parts.size === seat.homes.filter((home) => home === ownTask()).length)
      void this.carryOut(seat, name, round, move);
    return results;
  }

  hearVote(name: string, task: number, vote: Vote): void {
    if (this.broken && !this.rounds.has(name)) this.voice.refuse([task], name, this.broken);
    else this.roundFor(name).add(task, vote);
  }

  /** A task that has voted and since forgotten the round refuses it too, but its vote stands. */
  hearRefusal(name: string, task: number, error: StatusError): void {
    const round = this.rounds.get(name);
    if (!round?.votes.has(task)) round?.count?.reject(error);
  }

  /** The tasks of the members that have come to the round that lacks most. */
  whoCame({ homes }: Seat): readonly number[] {
    const came = [...this.rounds.values()].map(({ parts, votes }) =>
      homes.filter((home, rank) => parts.has(rank) || votes.has(home)),
    );
    return came.reduce<readonly number[]>((a, b) => (b.length < a.length ? b : a), homes);
  }

  /** No more votes are cast. A round that has this task's vote is left to the others' answers. */
  break(error: StatusError): void {
    if (this.broken) return;
    this.broken = error;
    for (const [name, round] of this.rounds) {
      if (round.votes.has(ownTask())) {
        setTimeout(() => round.count && round.dismiss(error), lastVotesMs).unref();
        continue;
      }
      this.voice.refuse([...round.votes.keys()], name, error);
      round.dismiss(error);
      for (const parts of round.parts.values()) releaseValues(parts);
      this.rounds.delete(name);
    }
    if (this.rounds.size === 0) this.onOver();
  }

  private require(error: StatusError | undefined): void {
    if (!error) return;
    this.break(error);
    throw error;
  }

  private roundFor(name: string): Round {
    const round = this.rounds.get(name) ?? new Round();
    this.rounds.set(name, round);
    return round;
  }

  private async carryOut(seat: Seat, name: string, round: Round, move: Move): Promise<void> {
    // They are the move's from here on, so that a break does not free them under it.
    const parts = new Map([...round.parts].sort(([a], [b]) => a - b));
    for (const rank of parts.keys()) round.parts.set(rank, []);
    // With no other task to ask, nothing can stop the round now.
    const isAlone = seat.homes.every((home) => home === ownTask());
    const waiters = isAlone ? round.waiters.splice(0) : round.waiters;
    try {
      const results = await move(parts, (tag) => this.agree(seat, name, round, tag));
      for (const { resolve } of waiters) resolve(results.map(retained));
      releaseValues(results);
    } catch (error) {
      if (!round.votes.has(ownTask()))
        this.voice.refuse([...round.votes.keys()], name, asStatus(error));
      for (const { reject } of waiters) reject(error);
    }
    for (const each of parts.values()) releaseValues(each);
    if (this.rounds.delete(name) && this.broken && this.rounds.size === 0) this.onOver();
  }

  private async agree(seat: Seat, name: string, round: Round, tag: number) {
    if (this.broken) throw this.broken;
    const own = { terms: round.terms ?? [], tag };
    const others = [...new Set(seat.homes)].filter((task) => task !== ownTask());
    await new Promise<void>((resolve, reject) => {
      round.count = { resolve, reject, tasks: others.length + 1 };
      round.add(ownTask(), own);
      this.voice.vote(others, name, own);
    }).finally(() => {
      round.count = undefined;
    });
    const votes = [...round.votes].sort(([a], [b]) => a - b);
    for (const [, { terms }] of votes)
      this.require(disagreement(seat.title, votes[0][1].terms, terms));
    return new Map(votes.map(([task, vote]) => [task, vote.tag]));
  }
}
