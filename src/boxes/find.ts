import { Exit, Failure } from '../base/failure.ts';
import { listDir } from '../base/files.ts';
import { isShortFor } from '../base/ids.ts';
import { isAlive } from '../base/processes.ts';
import { shown, someOf } from '../base/table.ts';
import { waitFor } from '../base/wait.ts';
import { type Lease, listLeases } from '../lease/lease.ts';
import { guestDir } from '../model/layout.ts';
import { type Box, boxIds, isOver, readBox, readBoxes } from './store/boxes.ts';
import { idsIn, type Listing, storeFolder } from './store/folders.ts';
import { isId } from './store/ids.ts';
import { type FanoutPlan, listPlans, readPlan } from './store/plans.ts';
import { listRuns, type Run, readRun, runsFolder } from './store/runs.ts';

/** A box, or the sandbox of an Agor task shown as one. */
export type Entry = Omit<Box, 'version' | 'ttlMs' | 'maxActive' | 'backend'> & { backend?: string; isTask?: true };

function taskState({ owner, closing, plan }: Lease): Box['state'] {
  if (!isAlive(owner)) return 'lost';
  if (closing) return 'stopping';
  return plan && listDir(guestDir(plan.runDir)).some((name) => name.endsWith('.json')) ? 'running' : 'starting';
}

export function listTasks(stateDir: string): Listing<Entry> {
  const { leases, damaged } = listLeases(stateDir);
  const asEntry = (lease: Lease): Entry => {
    const { name, taskId = name, owner, worktree = '', createdAt, logFile, plan } = lease;
    const times = { createdAt, admittedAt: createdAt };
    const place = { sandbox: name, backend: plan?.backend, directory: worktree };
    return { isTask: true, id: name, label: taskId, state: taskState(lease), owner, logFile, ...place, ...times };
  };
  return { found: leases.filter(({ kind }) => kind === 'task').map(asEntry), damaged };
}

/** By id or label. A label means the live box that has it, or else the newest that had it. */
export function findEntry(stateDir: string, given: string): Entry {
  // As `logs --list` prints a box's id.
  const name = given.replace(/^keeper\.(?=box)/, '');
  const matches = ({ id, label, sandbox }: Entry) => id === name || label === name || sandbox === name;
  const byId = isId('box', name) ? readBox(stateDir, name) : undefined;
  if (byId) return byId;
  const live = readBoxes(stateDir, boxIds(stateDir, 'live'));
  const present: Entry[] = [...live.found.filter((box) => !isOver(box)), ...listTasks(stateDir).found];
  const found = present.find(matches);
  if (found) return found;
  const ended = readBoxes(stateDir, [...live.found.filter(isOver).map(({ id }) => id), ...boxIds(stateDir, 'ended')]);
  const former = ended.found.toSorted((a, b) => (a.id < b.id ? 1 : -1)).find(matches);
  if (former) return former;
  const fitting = present.filter(({ isTask, id, label }) => name.length >= 8 && isShortFor(name, isTask ? label : id));
  if (fitting[0] && fitting.length === 1) return fitting[0];
  const known = someOf([...present, ...ended.found].map(({ id, label }) => `${id} (${label})`));
  const damage = [...live.damaged, ...ended.damaged].slice(0, 3).map(({ what }) => ` ${what}`);
  throw new Failure(Exit.input, `there is no box "${shown(name)}".`, `Boxes that exist: ${known}.${damage.join('')}`);
}

export function findBox(stateDir: string, name: string): Box {
  const entry = findEntry(stateDir, name);
  if (!entry.isTask) return entry as Box;
  const fix = 'Stop it where it was started, or look inside with "agor-sandbox box exec".';
  throw new Failure(Exit.refused, `${entry.id} is the sandbox of an Agor task or of "run", and ends with that.`, fix);
}

/** Without an id, the box's latest. */
export function findRun(stateDir: string, boxName: string, given: string | undefined): Run {
  const boxId = findBox(stateDir, boxName).id;
  const id = given ?? idsIn(runsFolder(stateDir, boxId), 'run')[0];
  if (id === undefined)
    throw new Failure(Exit.input, `${boxId} has no runs.`, 'Start one with "agor-sandbox box run".');
  const run = isId('run', id) ? readRun(stateDir, { boxId, id }) : undefined;
  if (run) return run;
  const known = someOf(listRuns(stateDir, boxId).found.map((other) => other.id));
  throw new Failure(Exit.input, `${boxId} has no run "${shown(id)}".`, `Its runs: ${known}.`);
}

export function findPlan(stateDir: string, id: string): FanoutPlan {
  const plan = isId('plan', id) ? readPlan(stateDir, id) : undefined;
  if (plan) return plan;
  const known = someOf(listPlans(stateDir).found.map((other) => other.id));
  throw new Failure(Exit.input, `there is no plan "${shown(id)}".`, `Plans that exist: ${known}.`);
}

/** Waits while a box is starting. If it then fails, also until its sandbox is gone. */
export function untilStarted(stateDir: string, id: string): Promise<Entry> {
  return waitFor(storeFolder(stateDir, 'live'), () => {
    const entry = findEntry(stateDir, id);
    return entry.state === 'starting' || (entry.state === 'stopping' && !entry.startedAt) ? undefined : entry;
  });
}

export async function requireRunning(stateDir: string, { id }: Entry): Promise<Entry> {
  const entry = await untilStarted(stateDir, id);
  const { state, ending, planId } = entry;
  if (state === 'running') return entry;
  const why = ending?.failure?.what ?? (ending?.reason === 'ttl' ? 'it reached its time to live.' : undefined);
  const fix =
    state === 'queued'
      ? `It starts when a slot is free; see "agor-sandbox box fanout --request-id ${planId}".`
      : 'Create another with "agor-sandbox box create".';
  throw new Failure(Exit.sandbox, `${id} is ${state}${why ? `: ${why}` : '.'}`, fix);
}
