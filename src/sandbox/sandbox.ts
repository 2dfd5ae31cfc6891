import type { Say } from '../base/output.ts';
import { publishPorts } from '../gate/publish.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { HeldTransport } from '../lease/lease.ts';
import type { PublishedPort } from '../model/apps.ts';
import type { Plan } from '../model/plan.ts';
import { passOver } from '../protocol/debug.ts';
import { carryNow, endWriting } from '../repo/writers.ts';
import type { Published } from '../settings/development-options.ts';
import { beforeJob, endTurn } from './checkpoint.ts';
import { startJob } from './job.ts';
import type { JobEnd, JobOptions, RunningJob } from './job-types.ts';
import { isMain } from './job-types.ts';
import type { Summary } from './summary.ts';
import { firstOf, writerOf } from './writing.ts';

interface Parts {
  worktree?: string;
  variables?: Record<string, string>;
  /** A spare's transport, for its task to join. */
  held?: HeldTransport;
  /** Only the sandbox's owner has these three. */
  prepared?: Promise<string[]>;
  close?(): void;
  addToSummary?(more: Partial<Summary>): void;
}

/** A sandbox that exists, from `openSandbox` or `attachSandbox`. */
export class Sandbox {
  readonly lease: LeaseHandle;
  readonly plan: Plan;
  readonly stateDir: string;
  readonly worktree: string | undefined;
  /** Where in the worktree a command from a shell starts. */
  subfolder: string | undefined;
  /** Variables of every job that must be in no plan, such as the services' tokens. */
  readonly variables: Record<string, string>;
  readonly #parts: Parts;
  readonly #ports: PublishedPort[] = [];
  #main: RunningJob | undefined;

  constructor(lease: LeaseHandle, plan: Plan, parts: Parts) {
    this.lease = lease;
    this.plan = plan;
    this.stateDir = lease.stateDir;
    this.worktree = parts.worktree;
    this.variables = { ...parts.variables };
    this.#parts = parts;
  }

  /** Starts a command through the guest launcher. On acq this is `acq exec`. */
  async exec(job: JobOptions): Promise<RunningJob> {
    const variables = job.role === 'resident' ? {} : { ...this.variables, ...job.variables };
    const prepare = () => beforeJob(this.plan, job, this.#parts.prepared);
    const running = await startJob(this.lease, this.plan, { ...job, variables }, prepare, this.#parts.held);
    if (isMain(job)) this.#main = running;
    return running;
  }

  /** Listens on the host, and has the main job carry each connection in. */
  async publish(wanted: Published[]): Promise<PublishedPort[]> {
    const ports = await publishPorts(wanted, () => this.#main);
    this.#ports.push(...ports);
    this.addToSummary({ ports: this.#ports });
    return ports;
  }

  addToSummary(more: Partial<Summary>): void {
    this.#parts.addToSummary?.(more);
  }

  /** Brings a live task's git work to the host now, and tells what stayed behind. */
  async carry(tell: Say): Promise<void> {
    const writer = writerOf(this.stateDir, this.plan);
    if (writer) await carryNow(writer, 'end', tell).catch(passOver('a pass'));
  }

  /**
   * Carries an ended task's git work and undoes its plants, while its user can still be told. The teardown looks again,
   * and reports any fault. It alone acts if `exec` has entered the task, since that command may still be writing.
   */
  async settle({ isGone }: JobEnd, tell: Say): Promise<void> {
    const writer = writerOf(this.stateDir, this.plan);
    if (!writer || firstOf(this.plan, 'ended') !== 'ended') return;
    await endWriting(writer, tell, !isGone).catch(passOver('early repair'));
  }

  /** Takes the turn's last checkpoint, and tells of work that the turn destroyed. Otherwise the teardown does. */
  async endTurn(tell: Say): Promise<void> {
    if (firstOf(this.plan, 'ended') !== 'ended') return;
    await endTurn(this.stateDir, { name: this.plan.name, worktree: this.worktree }, tell);
  }

  /** Runs the exit hook now, which has the watchdog run `teardown`: on acq, `acq rm`. Only the owner's call does so. */
  close(): void {
    this.#parts.close?.();
  }
}
