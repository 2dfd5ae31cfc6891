import { errorText } from '../../base/failure.ts';
import { randomHex } from '../../base/ids.ts';
import { warn } from '../../base/output.ts';
import { formatDuration } from '../../base/time.ts';
import { failed, INTERNAL, Refusal } from './refusal.ts';

const MOST_RUNNING = 2;
const MOST_KEPT = 100;
/** The end of a longer log is kept. */
const LONGEST_LOG = 256 * 1024;

export interface JobState {
  id: string;
  status: string;
  error?: string;
  detail?: string;
}

/** One piece of work that may outlast its request. `state` is what the caller is shown. */
export class Job<Fields> {
  readonly state: JobState & Fields;
  readonly #control = new AbortController();
  readonly abort = this.#control.signal;
  /** The HTTP status for a caller who waited, if the job did not complete. */
  failure: Refusal['status'] | undefined;
  ended: Promise<void> = Promise.resolve();
  #log = '';
  #isCut = false;

  constructor(state: Fields & { status: string }) {
    this.state = { id: randomHex(16), ...state };
  }

  get log(): string {
    return this.#isCut ? `[earlier output is left out]\n${this.#log.slice(this.#log.indexOf('\n') + 1)}` : this.#log;
  }

  write(text: string): void {
    this.#isCut ||= this.#log.length + text.length > LONGEST_LOG;
    this.#log = (this.#log + text).slice(-LONGEST_LOG);
  }

  cancel(reason = new Refusal(409, 'cancelled', 'The job was cancelled.')): void {
    this.#control.abort(reason);
  }

  fail(error: unknown): void {
    if (!(error instanceof Refusal)) warn(`job ${this.state.id} failed: ${errorText(error)}`);
    const { status, kind, message } = error instanceof Refusal ? error : new Refusal(500, 'internal', INTERNAL);
    const ending = kind === 'cancelled' || kind === 'rejected' ? kind : 'failed';
    Object.assign(this.state, { status: ending, error: kind, detail: message });
    this.failure = status;
  }
}

/** One server's jobs, bounded in number and in time. */
export class Jobs<Fields> {
  readonly #all = new Map<string, Job<Fields>>();
  readonly #limitMs: number;

  constructor(limitMs: number) {
    this.#limitMs = limitMs;
  }

  #running(): Job<Fields>[] {
    return [...this.#all.values()].filter(({ state, failure }) => !failure && state.status !== 'completed');
  }

  start(state: Fields & { status: string }, work: (job: Job<Fields>) => Promise<void>): Job<Fields> {
    const running = this.#running().map((job) => job.state.id);
    if (running.length >= MOST_RUNNING) {
      throw new Refusal(429, 'busy', `Jobs ${running.join(' and ')} are running. Try again when one has ended.`);
    }
    const oldest = [...this.#all.keys()].find((id) => !running.includes(id));
    if (oldest && this.#all.size >= MOST_KEPT) this.#all.delete(oldest);

    const job = new Job(state);
    this.#all.set(job.state.id, job);
    const tooLong = failed(`The job took longer than ${formatDuration(this.#limitMs)}.`);
    const timer = setTimeout(() => job.cancel(tooLong), this.#limitMs);
    job.ended = work(job)
      .then(() => {
        job.state.status = 'completed';
      })
      .catch((error) => job.fail(job.abort.aborted ? job.abort.reason : error))
      .finally(() => clearTimeout(timer));
    return job;
  }

  find(id: string): Job<Fields> {
    const job = this.#all.get(id);
    if (job) return job;
    throw new Refusal(404, 'not_found', `There is no job with this id. The last ${MOST_KEPT} are kept.`);
  }

  async cancelAll(): Promise<void> {
    const running = this.#running();
    for (const job of running) job.cancel();
    await Promise.all(running.map(({ ended }) => ended));
  }
}
