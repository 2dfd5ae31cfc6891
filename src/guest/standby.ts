import { existsSync, readFileSync, writeSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { patiently } from '../net/streams.ts';
import { passOver } from '../protocol/debug.ts';
import type { Job } from '../protocol/job.ts';
import { CLAIMED_FILE, STANDBY_FILE, STANDING_BY, type Standby } from '../protocol/standby.ts';
import { type Ahead, discard, release, startAhead, whyNot } from './ahead.ts';
import { Children } from './children.ts';
import { commandLine, nodeProgram, preloadOption, withPreload } from './command.ts';
import type { Stdio } from './stdio.ts';

/* The guest launcher's part in a spare, and in the turns that a spare learns from. */

const POLL_MS = 50;

let waiting: { children: Children; ahead?: Ahead } | undefined;

function besideLauncher(name: string): string {
  return join(dirname(process.argv[1] ?? ''), name);
}

function say(line: string): void {
  patiently(() => writeSync(2, `${line}\n`));
}

/** In a spare, starts the executor and waits until it has loaded. Whatever fails here, the job starts cold. */
export async function standBy(): Promise<void> {
  if (!existsSync(besideLauncher(STANDBY_FILE))) return;
  const standby: Standby = JSON.parse(readFileSync(besideLauncher(STANDBY_FILE), 'utf8'));
  const children = new Children(standby.jobFile);
  const argv = commandLine(standby, standby.argv);
  const ahead = await startAhead(standby, argv, children).catch(passOver('an executor ahead'));
  waiting = { children, ahead: ahead || undefined };
  say(STANDING_BY);
}

/** A backend that passes no stdin on has to be watched instead. */
export async function untilClaimed(stdio: Stdio): Promise<void> {
  await stdio.read(1).catch(async () => {
    for (; !existsSync(besideLauncher(CLAIMED_FILE)); await sleep(POLL_MS)) {
      // A jail that is killed while bubblewrap sets it up can outlive its keeper.
      if (!existsSync(process.argv[1] ?? '')) throw new Error('the sandbox was removed before any task claimed it');
    }
  });
}

export function childrenOf(jobFile: string): Children {
  return waiting?.children ?? new Children(jobFile);
}

/** Options of the user's could change how anything loads. */
function hasOnlyOurOptions(env: NodeJS.ProcessEnv): boolean {
  return env.NODE_OPTIONS === undefined || env.NODE_OPTIONS === preloadOption('redirect');
}

/** The executor that waits, if it is what this job would start. Any other is ended. */
export function takeAhead(job: Job, argv: string[], env: NodeJS.ProcessEnv) {
  const ahead = waiting?.ahead;
  if (!ahead) return undefined;
  const reason = hasOnlyOurOptions(env) ? whyNot(ahead, job, argv, env) : 'NODE_OPTIONS is set';
  if (!reason) return { pipes: ahead.pipes, release: () => release(ahead, env) };
  say(`agor-sandbox: the executor that was started ahead is not used, because ${reason}.`);
  discard(ahead);
  return undefined;
}

/** The variables for a cold start, with which the executor notes what it loads if a spare may follow. */
export function takingNotes({ loading }: Job, argv: string[], env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  if (!loading || !hasOnlyOurOptions(env) || !nodeProgram(argv, env.PATH)) return env;
  return withPreload(env, env, { notes: loading.notes });
}
