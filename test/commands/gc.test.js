import { existsSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { abandon } from '../support/faults.js';
import { isPlanted } from '../support/plants.js';
import { printed, until } from '../support/wait.js';
import { list, makeQuickWorld, write } from '../support/world.js';

const gc = async (world, ...args) => JSON.parse((await world.cli(['gc', '--json', ...args])).stdout);

t.test('gc removes abandoned sandboxes, and neither a live one nor one without a lease', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb', acq: { globalKey: 'global' } });
  await execa(world.acq.bin, ['create', 'shell', world.worktree, '--name', 'agor-someone-elses'], {
    env: world.env,
    stdin: 'ignore',
  });
  const live = world.inGuest('echo running; until test -e go; do sleep 0.05; done');
  await printed(live, 'running');
  const { name } = await abandon(world);
  t.match(await gc(world, '--dry-run'), { dryRun: true, removed: [name] });
  t.equal(world.acq.sandboxes().length, 3);
  const report = await gc(world);
  t.same([report.removed, report.failed, report.live.length], [[name], [], 1]);
  write(join(world.worktree, 'go'), '');
  t.equal((await live).exitCode, 0);
  t.notOk(isPlanted(world), 'the last writer to leave undoes the plant');
  t.same([world.acq.sandboxes(), world.leases()], [['agor-someone-elses'], []]);
});

t.test('a reused pid neither keeps a lease alive nor gets killed', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  const lease = await abandon(world);
  const stranger = execa('sleep', ['600'], { detached: true, reject: false });
  const reuse = (id) => ({ ...id, pid: stranger.pid });
  write(
    join(world.stateDir, 'leases', `${lease.name}.json`),
    JSON.stringify({ ...lease, owner: reuse(lease.owner), groups: lease.groups.map(reuse) }),
  );
  t.same((await gc(world)).removed, [lease.name]);
  stranger.kill('SIGUSR1');
  t.equal((await stranger).signal, 'SIGUSR1', 'it lived until the test ended it');
});

t.test('a failing list is not taken for an empty one, and a damaged lease hides no other', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  const { name } = await abandon(world);
  const damaged = write(join(world.stateDir, 'leases', 'agor-damaged.json'), '{"version":1,');
  write(join(world.stateDir, 'leases', 'agor-newer.json'), '{"version":2}');
  world.acq.fault({ step: 'ls', mode: 'fail' });
  t.match(await world.cli(['gc']), {
    exitCode: 1,
    stderr: /"acq ls" failed.*agor-damaged.json is damaged.*newer agor-sandbox/s,
  });
  world.acq.clearFaults();
  t.same((await gc(world)).removed, [name]);
  t.ok(existsSync(damaged));
});

t.test('a launch that sees a dead owner starts gc', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  await abandon(world);
  t.match(await world.inGuest('git -C inner config core.pager; true'), { exitCode: 0, stdout: /^$/ });
  t.same(await world.untilClean(), []);
});

t.test("state goes only when asked, and an archived branch's stays", async (t) => {
  const world = await makeQuickWorld(t);
  const [archived, deleted] = ['archived', 'deleted'].map((name) => world.addWorktree(name));
  world.daemon.rows['/branches/archived'] = { archived: true };
  for (const [branchId, cwd] of Object.entries({ archived, deleted })) {
    await world.inGuest('true', { cwd });
    await world.launch(
      world.payload(
        { branchId, branchPath: cwd, cwd: undefined, script: `rm -r ${cwd}` },
        { command: 'git.branch.remove' },
      ),
    );
  }
  const dropped = async (...args) => (await gc(world, ...args)).stateDropped.map(({ worktree }) => worktree);
  t.same(
    [await dropped(), await dropped('--state', '--dry-run'), await dropped('--state'), await dropped('--state')],
    [[], [deleted], [deleted], []],
  );
  t.match(await world.cli(['gc', '--forget', '/other']), { exitCode: 2, stderr: archived });
  t.same(await dropped('--forget', archived), [archived]);
  t.same(list(join(world.stateDir, 'agents')), []);
});

t.test('old logs go, by themselves once a day', async (t) => {
  const world = await makeQuickWorld(t);
  const old = [join(world.stateDir, 'logs', '1.1.old.log'), join(world.stateDir, 'last-gc')].map((path) =>
    write(path, ''),
  );
  for (const path of old) utimesSync(path, 0, 0);
  await world.inGuest('true');
  await until('the old log is gone', () => !existsSync(old[0]));
  t.equal(list(join(world.stateDir, 'logs')).length, 1);
  t.same(await world.untilClean(), []);
});

t.test("gc removes a gone worktree's git directory, and what has been in quarantine for a month", async (t) => {
  const world = await makeQuickWorld(t);
  const other = world.addWorktree('other');
  for (const cwd of [world.worktree, other]) await world.inGuest('true', { cwd });
  world.git(world.repo, 'worktree', 'remove', other);
  for (const name of ['old', 'new']) write(join(world.stateDir, 'quarantine', name, 'saved'), '');
  utimesSync(join(world.stateDir, 'quarantine/old'), 1, 1);
  await world.cli(['gc']);
  t.strictSame([list(join(world.stateDir, 'git')).length, list(join(world.stateDir, 'quarantine'))], [1, ['new']]);
});
