/** The teams that have members on this task, and what the tasks tell each other about them. */

import { LRUCache } from "lru-cache";
import { StatusError } from "../../core/status.ts";
import { ownTask } from "../../devices/backend.ts";
import { type Call, type Channel, fromPlain, type PlainError, toPlain } from "../tasks/channel.ts";
import { type Arrival, Coordinator, type Party } from "./coordinator.ts";
import { type Seat, Team, type Vote } from "./team.ts";

const coordinatorTask = 0;
/** Nobody waits for news of a run's end, so that of many runs goes in one message. */
const dissolveAfterMs = 200;

const runEnded = new StatusError("CANCELLED", "the work has ended");

type Notice<News> = (tasks: Iterable<number>, news: News) => void;

const nameOf = ({ key, session, replica }: Party): string => `${session} ${replica} ${key}`;

export class Teams {
  private readonly live = new Map<string, Team>();
  /** A task may be heard from after its team has gone. */
  private readonly over = new LRUCache<string, StatusError>({ max: 16_384 });
  /** Those of named groups' members on this task, and the names of each team's. */
  private readonly seats = new Map<string, Seat>();
  private readonly seated = new Map<string, string[]>();
  /** For each task, the teams whose end it has yet to hear of. */
  private readonly dissolved = new Map<number, string[]>();
  private readonly tellDissolved: Notice<string[]>;
  private readonly askToJoin: Call<Arrival, Seat>;
  private readonly askToAbort: Call<[Party, string], void>;
  private readonly tellVote: Notice<[team: string, round: string, Vote]>;
  private readonly tellRefusal: Notice<[team: string, round: string, PlainError]>;
  private readonly tellBroken: Notice<[team: string, PlainError]>;
  private readonly tellFailed: Notice<[Party, PlainError]>;
  private readonly tellEnded: Notice<string>;

  constructor(private readonly channel: Channel) {
    const coordinator = new Coordinator((team, homes, error) => this.break({ team, homes }, error));
    this.askToJoin = channel.define("join", (arrival, task) => coordinator.join(arrival, task));
    this.askToAbort = channel.define("abort", (request) => coordinator.abort(...request));
    this.tellVote = channel.defineNotice("vote", ([team, round, vote], task) => {
      const ending = this.over.get(team);
      if (ending) this.tellRefusal([task], [team, round, toPlain(ending)]);
      else this.get(team).hearVote(round, task, vote);
    });
    this.tellRefusal = channel.defineNotice("refusal", ([team, round, error], task) =>
      this.live.get(team)?.hearRefusal(round, task, fromPlain(error)),
    );
    this.tellBroken = channel.defineNotice("broken", ([team, error]) =>
      this.breakHere(team, fromPlain(error)),
    );
    this.tellDissolved = channel.defineNotice("dissolved", (teams) => {
      for (const team of teams) this.breakHere(team, runEnded);
    });
    this.tellFailed = channel.defineNotice("failed", ([party, error]) => {
      const seat = this.seatOf(party);
      if (seat) this.break(seat, fromPlain(error));
      try {
        if (ownTask() === coordinatorTask) coordinator.fail(party, fromPlain(error));
      } catch {
        // It was no member, so nobody waits for it.
      }
    });
    this.tellEnded = channel.defineNotice("ended", (session) => coordinator.release(session));
  }

  /** Throws what broke the team, if that has gone. */
  get(name: string): Team {
    const known = this.live.get(name);
    if (known) return known;
    if (this.over.has(name)) throw this.over.get(name);
    const team: Team = new Team(
      {
        vote: (tasks, round, vote) => this.tellVote(tasks, [name, round, vote]),
        refuse: (tasks, round, error) => this.tellRefusal(tasks, [name, round, toPlain(error)]),
      },
      () => {
        this.live.delete(name);
        this.over.set(name, team.broken);
      },
    );
    this.live.set(name, team);
    return team;
  }

  isSound(name: string): boolean {
    return !this.over.has(name) && !this.live.get(name)?.broken;
  }

  seatOf(party: Party): Seat | undefined {
    return this.seats.get(nameOf(party));
  }

  async join(arrival: Arrival): Promise<Seat> {
    const seat = await this.askToJoin(coordinatorTask, arrival);
    if (seat.homes[seat.rank] !== ownTask() || this.get(seat.team).broken) return seat;
    this.seats.set(nameOf(arrival), seat);
    this.seated.set(seat.team, [...(this.seated.get(seat.team) ?? []), nameOf(arrival)]);
    return seat;
  }

  break({ team, homes }: Pick<Seat, "team" | "homes">, error: StatusError): void {
    this.tellBroken(homes, [team, toPlain(error)]);
  }

  /** For a team none of whose members is still at work. */
  dissolve({ team, homes }: Seat): void {
    const { dissolved } = this;
    const tell = () => {
      for (const [task, teams] of dissolved) this.tellDissolved([task], teams);
      dissolved.clear();
    };
    if (dissolved.size === 0) setTimeout(tell, dissolveAfterMs).unref();
    for (const task of new Set(homes))
      if (task === ownTask()) this.breakHere(team, runEnded);
      else dissolved.set(task, [...(dissolved.get(task) ?? []), team]);
  }

  /** Every task is told, so that the news reaches the member's seat before its next call can. */
  fail(party: Party, error: StatusError): void {
    this.tellFailed([ownTask(), ...this.channel.others], [party, toPlain(error)]);
  }

  abort(party: Party, message: string): Promise<void> {
    return this.askToAbort(coordinatorTask, [party, message]);
  }

  endSession(session: string): void {
    this.tellEnded([coordinatorTask], session);
  }

  private breakHere(team: string, error: StatusError): void {
    if (!this.over.has(team)) this.get(team).break(error);
    for (const name of this.seated.get(team) ?? []) this.seats.delete(name);
    this.seated.delete(team);
  }
}
