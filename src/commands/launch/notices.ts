import type { Task } from '../../agor/task.ts';
import { toolOf } from '../../agor/tools/tools.ts';
import type { Log } from '../../base/log.ts';
import type { GateEvent } from '../../gate/gate.ts';
import { findRule } from '../../gate/rules.ts';
import type { Target } from '../../gate/upstream.ts';
import { SAVED_IN } from '../../git-guard/repair.ts';
import type { Untold } from './tell.ts';

/** A headless Chromium that an agent starts asks these for the time and for updates. */
const BROWSER_CALLS = { 'clients2.google.com': Infinity, '*.gvt1.com': Infinity, 'update.googleapis.com': Infinity };
const MOST_COUNTED = 100;
/** A host that is refused this often, for this long, is one that the tool cannot do without. */
const RETRIED = { times: 3, forMs: 3000 };
/** New Agor revokes the token as soon as the executor reports, so there the message cannot wait for the end. */
const EARLY_MS = 3000;

/** Gathers what the user must hear of, into one message for the conversation. */
export class Notices {
  readonly #task: Task;
  readonly #log: Log;
  readonly #denials = new Map<string, { times: number; since: number }>();
  readonly #told = new Set<string>();
  #waiting: Untold = { hosts: [], undone: [], others: [] };
  #sending = Promise.resolve();
  #wasEarly = false;

  constructor(task: Task, log: Log) {
    this.#task = task;
    this.#log = log;
  }

  /** A message for the log and the conversation. */
  add(message: string): void {
    if (!this.#isNew(message)) return;
    this.#log.say(message);
    this.#waiting.others.push(message);
  }

  /** For what the log has already. */
  addSaid(messages: string[]): void {
    this.#waiting.others.push(...messages);
  }

  addUndone(message: string): void {
    this.#log.say(message);
    if (!message.startsWith(SAVED_IN)) this.#waiting.undone.push(message);
  }

  /** Names a model address that is closed before the tool has spent its retries on it. */
  addClosedModel(variable: string, entry: string): void {
    this.#isNew(entry);
    this.add(
      `${variable} names ${entry}, which the sandbox cannot reach. To open it, run this on the host: \`agor-sandbox allow ${entry}\``,
    );
  }

  onEvent(event: GateEvent): void {
    if ('refusedKey' in event) {
      const fix =
        event.refusedKey === 'USAI_API_KEY'
          ? 'USAi keys last seven days: save a new one in the file of --usai-key-file'
          : 'Save a current one where it came from';
      this.add(`${event.host} refused the key ${event.refusedKey}. ${fix}, and run \`agor-sandbox doctor\`.`);
    } else if ('advice' in event) {
      this.add(event.advice);
    } else {
      this.#onDenied(event.denied, event.entry);
    }
    if (this.#task.isNewAgor && this.#hasAny()) setTimeout(() => this.#sendEarly(), EARLY_MS).unref();
  }

  /** Sends what has not been told yet. */
  send(): Promise<void> {
    if (!this.#hasAny() || this.#task.command !== 'prompt') return this.#sending;
    const untold = this.#waiting;
    this.#waiting = { hosts: [], undone: [], others: [] };
    this.#sending = this.#sending.then(async () =>
      (await import('./tell.ts')).tell(this.#task, untold, this.#log.secrets),
    );
    return this.#sending;
  }

  #onDenied(target: Target, entry: string): void {
    if (!this.#denials.has(entry) && this.#denials.size >= MOST_COUNTED) return;
    const denial = this.#denials.get(entry) ?? { times: 0, since: Date.now() };
    this.#denials.set(entry, denial);
    const ownCalls: Record<string, number> = { ...BROWSER_CALLS, ...toolOf(this.#task)?.ownCalls };
    if (++denial.times <= (ownCalls[findRule(Object.keys(ownCalls), target) ?? ''] ?? 0)) return;
    if (this.#isNew(entry)) this.#waiting.hosts.push(entry);
    if (
      denial.times >= RETRIED.times &&
      Date.now() - denial.since >= RETRIED.forMs &&
      this.#waiting.hosts.includes(entry)
    )
      this.#sendEarly();
  }

  #sendEarly(): void {
    if (!this.#wasEarly) void this.send();
    this.#wasEarly = true;
  }

  #isNew(text: string): boolean {
    return this.#told.size < this.#told.add(text).size;
  }

  #hasAny(): boolean {
    return Object.values(this.#waiting).some((list) => list.length > 0);
  }
}
