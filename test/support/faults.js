import { existsSync, rmSync, statSync, truncateSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import fc from 'fast-check';
import { mayBePlanted, PLANT } from './plants.js';
import { readySpare, spares } from './spares.js';
import { printed, processesMentioning, until, watchdogsMentioning } from './wait.js';
import { list, read } from './world.js';

const STEPS = ['version', 'secret set', 'create', 'exec', 'rm', 'secret rm', 'ls'];
export const KILLS = ['SIGKILL', 'group SIGKILL', 'SIGTERM'];
/** After the first two nobody is left to tear down, so one more command is run. The last needs `useSmallDisk`. */
export const DISASTERS = ['both killed', 'both killed, records cut', 'disk full'];
/** A file of the worktree, in which each task notes the commit that it has made. */
const COMMITS = 'commits.txt';
const REMOVING = ['rm', 'secret rm', 'ls'];

/** Each step of an msb launch, with each way of failing it and of killing the launcher during it. */
export const STEP_FAULTS = STEPS.flatMap((step) => ['fail', 'fail-late', ...KILLS].map((how) => ({ step, how })));

/** Kills at a moment that the seed picks, as a share of the time that an undisturbed launch takes. */
export function timedKills(seed, count, kills = KILLS) {
  return fc.sample(fc.record({ how: fc.constantFrom(...kills), share: fc.noBias(fc.integer({ min: 0, max: 1000 })) }), {
    seed,
    numRuns: count,
  });
}

function kill(running, how) {
  try {
    process.kill(how.startsWith('group') ? -running.pid : running.pid, how.replace('group ', ''));
  } catch {
    // The launch was already over.
  }
}

function killBoth(world, running) {
  kill(running, 'SIGSTOP');
  const watchdogs = watchdogsMentioning(world.root);
  for (const victim of [...watchdogs, running]) kill(victim, 'SIGKILL');
}

function cutRecords(world, share) {
  for (const folder of ['leases', 'guard'].map((name) => join(world.stateDir, name))) {
    for (const file of list(folder)) truncateSync(join(folder, file), share % 2 === 0 ? 0 : 100);
  }
}

async function strike(world, running, { how, share }) {
  if (KILLS.includes(how)) return kill(running, how);
  if (how === 'disk full') {
    await execa('dd', ['if=/dev/zero', `of=${filler(world)}`, 'bs=1M'], { reject: false });
    return kill(running, KILLS[share % KILLS.length]);
  }
  killBoth(world, running);
  await running;
  if (how.endsWith('records cut')) cutRecords(world, share);
  await finishForTheDead(world);
}

async function finishForTheDead(world) {
  await world.upkeep('true');
  // A kill just before the lease is written leaves two empty files, which gc removes once they are a minute old.
  const copies = list(join(world.stateDir, 'copies')).map((name) => join(world.stateDir, 'copies', name));
  if (copies.length === 0 || copies.some((file) => statSync(file).size > 0)) return;
  for (const file of copies) utimesSync(file, 1, 1);
  await world.cli(['gc']);
}

function filler(world) {
  return join(world.stateDir, '..', 'filler');
}

function start(world, args = []) {
  const commit = `git commit -q --allow-empty -m work && git rev-parse HEAD >>${COMMITS}`;
  const script = `git config core.fsmonitor planted; ${commit}; ${PLANT}; sleep 0.1`;
  return world.launch(world.payload({ script }), [...(world.acq ? ['--backend', 'auto'] : []), ...args], {
    detached: true,
    stdout: 'ignore',
    stderr: 'ignore',
  });
}

export async function timeOneLaunch(world) {
  const started = performance.now();
  await start(world);
  return performance.now() - started;
}

/** Runs one launch under one fault. Returns what it left behind once nothing more happens. */
export async function launchWithFault(world, { step, how, share }, launchMs) {
  // A removal is only held up: one that hung for good could not be finished by anybody.
  const holdUp = REMOVING.includes(step)
    ? { mode: 'delay', ms: 300 }
    : { mode: step === 'create' ? 'hang-late' : 'hang' };
  if (step) world.acq.fault({ step, times: 1, ...(KILLS.includes(how) ? holdUp : { mode: how }) });
  const running = start(world);
  if ([...KILLS, ...DISASTERS].includes(how)) {
    await (step ? world.acq.reached(step) : sleep((launchMs * share) / 1000));
    await strike(world, running, { how, share });
  }
  await running;
  if (how === 'disk full') {
    await until('all has ended', () => processesMentioning(world.root).length === 0, 30_000).catch(() => {});
    rmSync(filler(world), { force: true });
    // A last pass that found no room waits for the gc that its message asks for.
    if (list(join(world.stateDir, 'carrying')).length > 0) await world.cli(['gc']);
  }
  world.acq?.clearFaults();
  return leftBehind(world);
}

function lostCommits(world) {
  const file = join(world.worktree, COMMITS);
  const made = existsSync(file) ? (read(file).match(/^\w{40}$/gm) ?? []) : [];
  const onHost = world.git(world.worktree, 'rev-list', 'HEAD');
  return made.filter((commit) => !onHost.includes(commit)).map((commit) => `commit ${commit} off the branch`);
}

async function leftBehind(world) {
  await until('nothing is left', () => world.leftovers().length === 0, 30_000).catch(() => {});
  const planted = world.git(world.repo, 'config', '--list').includes('planted') || mayBePlanted(world);
  return [...world.leftovers(), ...(planted ? ["the task's git setting"] : []), ...lostCommits(world)];
}

/** Who is killed, and when: a keeper while it makes its spare, or either process while a prompt claims that. */
export const SPARE_MOMENTS = ['keeper, making', 'keeper, claim', 'launcher, claim'];

export function spareKills(seed, count) {
  const kills = timedKills(seed, count, [...KILLS, 'both killed']);
  return kills.map((fault, index) => ({ ...fault, moment: SPARE_MOMENTS[index % SPARE_MOMENTS.length] }));
}

/** Runs a prompt with spares on, and kills in what follows it. Returns what is left once every spare's time is up. */
export async function spareWithFault(world, { moment, how, share }, launchMs) {
  await start(world, ['--prewarm', '10m']);
  const isMaking = moment.endsWith('making');
  const { owner } = await (isMaking ? until('a keeper has its lease', () => spares(world)[0]) : readySpare(world));
  const running = isMaking ? undefined : start(world, ['--prewarm', '1ms']);
  await sleep((launchMs * share) / 1000);
  const victim = moment.startsWith('keeper') ? owner : running;
  if (how === 'both killed') killBoth(world, victim);
  else kill(victim, how);
  await running;
  // A launcher that died before its claim has left the spare waiting, as it should.
  if (spares(world).some((lease) => lease.owner.pid === owner.pid)) kill(owner, 'SIGTERM');
  if (how === 'both killed') {
    // The keeper of a spare that was claimed but not yet joined lasts until the sandbox is removed.
    const isGone = () => processesMentioning(world.root).every(({ argv }) => !/_spare/.test(argv));
    if (victim === owner) await until('the keeper has gone', isGone);
    await finishForTheDead(world);
  }
  return leftBehind(world);
}

export function watchdogOf({ name }) {
  return watchdogsMentioning(name)[0];
}

/** A task whose launcher and watchdog both died, as in a power cut. Returns its lease. */
export async function abandon(world, script = PLANT) {
  const running = world.inGuest(`${script}; echo running; sleep 600`);
  await printed(running, 'running');
  const lease = world.leases().find(({ owner }) => owner.pid === running.pid);
  for (const pid of [watchdogOf(lease).pid, running.pid]) process.kill(pid, 'SIGKILL');
  await running;
  return lease;
}
