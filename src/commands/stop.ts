import { Exit, Failure } from '../base/failure.ts';
import { isShortFor } from '../base/ids.ts';
import { print, printJson, warn } from '../base/output.ts';
import { isAlive, signal } from '../base/processes.ts';
import { shown } from '../base/table.ts';
import { waitFor } from '../base/wait.ts';
import { leasesDir, readLease } from '../lease/lease.ts';
import { teardown } from '../sandbox/teardown.ts';
import type { Invocation } from '../settings/settings.ts';
import { requireOneRepo } from './find-log.ts';
import { type LiveSandbox, liveSandboxes } from './live-sandboxes.ts';

/** A shorter word would fit some id by chance. */
const SHORTEST_ID = 4;
/** An owner gives its command two seconds, and then starts the teardown itself. */
const OWNER_MS = 5000;

function choose(all: LiveSandbox[], wanted: string): LiveSandbox[] {
  const named = all.filter(({ summary: { name, task, label } }) => [name, task, label].includes(wanted));
  if (named.length > 0) return named;
  const onBranch = all.filter(({ summary }) => summary.branch === wanted);
  requireOneRepo(
    onBranch.map(({ summary }) => summary),
    wanted,
  );
  if (onBranch.length > 0) return onBranch;
  const fitting = all.filter(({ summary: { name, task } }) => [name, task].some((id) => id && isShortFor(wanted, id)));
  if (wanted.length >= SHORTEST_ID && fitting.length === 1) return fitting;
  if (fitting.length > 0)
    throw new Failure(Exit.usage, `"${shown(wanted)}" is too little of an id.`, 'Give more of it.');
  throw new Failure(Exit.input, `no live sandbox is "${shown(wanted)}".`, '"agor-sandbox ps" lists them.');
}

/** The owner is asked first, so that an executor can tell Agor that its task has stopped. Returns whether it is gone. */
async function end({ stateDir, lease: { name, owner } }: LiveSandbox): Promise<boolean> {
  if (isAlive(owner)) signal(owner.pid, 'SIGTERM');
  const deadline = Date.now() + OWNER_MS;
  const isOver = () => !readLease(stateDir, name) || !isAlive(owner) || Date.now() > deadline;
  await waitFor(leasesDir(stateDir), () => isOver() || undefined);
  const { result, messages } = await teardown(stateDir, name);
  for (const message of messages) warn(message);
  return result !== 'kept';
}

export async function run(invocation: Invocation): Promise<number> {
  const [wanted] = invocation.words;
  if (!wanted) throw new Failure(Exit.usage, '"stop" needs a task or a branch.', '"agor-sandbox ps" lists them.');
  const chosen = choose(await liveSandboxes(invocation), wanted);
  const areGone = await Promise.all(chosen.map(end));
  const stopped = chosen.filter((_, index) => areGone[index]).map(({ lease }) => lease.name);
  if (invocation.settings.json) printJson({ stopped });
  else for (const name of stopped) print(`stopped ${name}`);
  if (!areGone.includes(false)) return 0;
  throw new Failure(Exit.sandbox, 'a sandbox could not be removed.', 'Run "agor-sandbox doctor", then this again.');
}
