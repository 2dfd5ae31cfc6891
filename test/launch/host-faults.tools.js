import { renameSync, rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { abandon } from '../support/faults.js';
import { isPlanted, mayBePlanted, PLANT } from '../support/plants.js';
import { makeOrdinaryUser, useSmallDisk } from '../support/users.js';
import { printed, processesMentioning, until } from '../support/wait.js';
import { list, makeQuickWorld, read, write } from '../support/world.js';

const records = (world, ...folders) =>
  folders.flatMap((folder) => list(join(world.stateDir, folder)).map((name) => join(world.stateDir, folder, name)));

for (const [what, fill] of [
  ['space', 'cat /dev/zero > /tmp/full'],
  ['inodes', 'cd /tmp; seq 3000 | xargs touch'],
]) {
  t.test(`a task that uses up the state folder's ${what} is torn down, and the next one runs`, async (t) => {
    const world = await makeQuickWorld(t);
    await useSmallDisk(t, world);
    const task = await world.liveTask(`${PLANT}; (${fill}) || true`);
    t.equal((await world.upkeep('echo ran')).stdout, 'ran');
    t.match(await task.finish(), { exitCode: 0, stderr: /No space left/ });
    t.notOk(isPlanted(world));
    t.same(world.leftovers(), []);
    t.equal((await world.inGuest('echo ran')).stdout, 'ran');
  });
}

t.test('a lease and a baseline are on the disk before the task starts', async (t) => {
  const world = await makeQuickWorld(t);
  const calls = join(world.root, 'calls');
  world.wrappers.push('strace', '-y', '-o', calls, '-e', 'trace=fsync');
  await world.inGuest('true');
  for (const folder of ['leases', 'guard']) t.match(read(calls), new RegExp(`/${folder}/[^>]+>\\).*\\n.*/${folder}>`));
});

t.test('a launcher that is killed in the middle of writing any record leaves nothing', async (t) => {
  const world = await makeQuickWorld(t);
  const calls = join(world.root, 'calls');
  const interrupted = [];
  // Each record is synced twice: under its temporary name, and then with its folder.
  for (let call = 1; ; call += 2) {
    world.wrappers.splice(0, Infinity, 'strace', '-y', '-o', calls, '-e', 'trace=fsync');
    world.wrappers.push('-e', `inject=fsync:signal=KILL:when=${call}`);
    if ((await world.tryGuest(PLANT)).signal !== 'SIGKILL') break;
    interrupted.push(/(\w+)\/[^/]+\.tmp>\)\s+= \?/.exec(read(calls))[1]);
    t.same(await world.untilClean(), [], `sync ${call}, in ${interrupted.at(-1)}`);
    t.notOk(mayBePlanted(world));
  }
  for (const folder of ['leases', 'guard']) t.ok(interrupted.includes(folder), `a write in ${folder} was interrupted`);
});

for (const command of ['upkeep', ['box', 'list'], ...usualOrFull([], [['logs', '--list']])]) {
  t.test(`${command} finishes a dead task's teardown, once`, async (t) => {
    const world = await makeQuickWorld(t, { backend: 'msb' });
    const next = () => (command === 'upkeep' ? world.upkeep('true') : world.cli(command));
    await abandon(world);
    t.match(await next(), { exitCode: 0, stderr: /reverted "core.pager"/ });
    t.same(world.leftovers(), []);
    world.git(join(world.worktree, 'inner'), 'config', 'core.pager', 'planted by the user');
    t.equal((await next()).stderr, '');
    t.ok(isPlanted(world));
  });
}

for (const [what, damage] of Object.entries({
  'an empty baseline': (world) => records(world, 'guard').forEach((file) => void truncateSync(file)),
  'half a lease': (world) => records(world, 'leases').forEach((file) => void truncateSync(file, 100)),
  'a deleted lease': (world) => records(world, 'leases').forEach((file) => void rmSync(file)),
})) {
  t.test(`after a power cut that leaves ${what}, the next command recovers`, async (t) => {
    const world = await makeQuickWorld(t, { backend: 'msb' });
    await abandon(world);
    damage(world);
    t.match(await world.upkeep('git -C inner config core.pager || echo clean'), {
      stdout: 'clean',
      stderr: /reverted/,
    });
    t.same(world.leftovers(), []);
  });
}

t.test('with a lease lost for good, upkeep undoes the plant and gc sweeps the rest', async (t) => {
  const world = await makeQuickWorld(t);
  await world.inGuest('git init -q inner; git -C inner commit -q --allow-empty -m x; git add inner 2>/dev/null');
  await abandon(world);
  const lost = [...records(world, 'leases'), ...records(world, 'copies').filter((file) => file.endsWith('.lease'))];
  for (const file of lost) truncateSync(file);
  t.match(await world.upkeep('git -C inner config core.pager'), {
    stdout: 'cat',
    stderr: /leases.* is damaged.*delete this file/,
  });
  for (const file of lost) rmSync(file);
  t.equal((await world.cli(['gc'])).exitCode, 0);
  t.notOk(isPlanted(world));
  t.same(await world.untilClean(), []);
});

t.test('a baseline lost for good is reported, and blocks its own repository alone', async (t) => {
  const world = await makeQuickWorld(t);
  const elsewhere = world.makeRepo(join(world.dataHome, 'repos/acme/elsewhere'));
  await abandon(world);
  const copies = records(world, 'copies').filter((file) => file.endsWith('.baseline'));
  for (const file of [...records(world, 'guard'), ...copies]) truncateSync(file);
  t.match(await world.upkeep('echo ran'), { failed: true, stdout: /^$/, stderr: /baseline .* is damaged/ });
  t.match(await world.upkeep('echo ran', elsewhere), { exitCode: 0, stdout: 'ran' });
  t.match(await world.cli(['gc']), { failed: true });
});

t.test('a state folder that is removed mid-task leaves no sandbox and no plant', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  const task = await world.liveTask(PLANT);
  // Moved first, since the launcher may still be adding files.
  renameSync(world.stateDir, `${world.stateDir}.gone`);
  rmSync(`${world.stateDir}.gone`, { recursive: true });
  t.match((await task.finish()).stderr, /warning: the state directory .* was removed/);
  t.notOk(isPlanted(world));
  t.same(world.leftovers(), []);
});

t.test("SIGTERM tears down a task that holds the user's last process slot", async (t) => {
  const world = await makeQuickWorld(t);
  makeOrdinaryUser(world);
  world.wrappers.push('unshare', '--map-current-user', 'prlimit', '--nproc=150');
  const hog =
    'import os, time\ntry:\n  while os.fork(): pass\nexcept OSError: print("full", flush=True)\ntime.sleep(600)';
  const running = world.inGuest(`${PLANT}; exec python3 -c '${hog}'`);
  await printed(running, 'full');
  running.kill();
  await running;
  t.same(await world.untilClean(), []);
  t.notOk(isPlanted(world));
});

t.test("SIGTERM ends a launch that waits for the guard's lock, while the lock is still held", async (t) => {
  const world = await makeQuickWorld(t);
  const first = await world.liveTask();
  const [{ owner }] = world.leases();
  const id = list(join(world.stateDir, 'guard'))[0].replace('.json', '');
  const held = write(join(world.stateDir, 'locks', `guard-${id}`, `${owner.pid}_${owner.started}_0`), '');
  const second = world.tryGuest('true', { cwd: world.addWorktree('other') });
  await until('it has a plan', () => world.leases().filter(({ plan }) => plan).length === 2);
  second.kill();
  t.notMatch((await second).stderr, 'still being removed');
  t.equal(world.leases().length, 1);
  rmSync(held);
  await first.finish();
});

t.test("a stranger's group that has the id of a finished one is left alone, also without its leader", async (t) => {
  const world = await makeQuickWorld(t);
  const lease = await abandon(world);
  const leader = execa('sh', ['-c', 'sleep 600 >/dev/null 2>&1 &'], { detached: true, env: { STRANGER: lease.name } });
  await leader;
  const strangers = () => processesMentioning(`STRANGER=${lease.name}`);
  t.teardown(() => process.kill(-leader.pid, 'SIGKILL'));
  lease.groups.push({ ...lease.groups[0], pid: leader.pid });
  write(records(world, 'leases')[0], JSON.stringify(lease));
  await world.cli(['gc']);
  t.same([strangers().length, world.leftovers()], [1, []]);
});

t.test('a bwrap that never answers is a time-out that names it', async (t) => {
  const world = await makeQuickWorld(t);
  write(join(world.root, 'bin', 'bwrap'), '#!/bin/sh\nexec sleep 600\n', 0o755);
  t.match(await world.tryGuest('true', {}, ['--create-timeout', '5s']), { exitCode: 6, stderr: /bwrap.* 5s/ });
  t.same(world.leftovers(), []);
});
