import { existsSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed, processesMentioning, until } from '../support/wait.js';
import { DRIVERS, list, read, write } from '../support/world.js';
import { makeBoxWorld } from './support.js';

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: a box goes when its time is up or its keeper is killed`, async (t) => {
    const world = await makeBoxWorld(t, { backend });
    await world.create('--label', 'brief', '--ttl', '1s');
    t.same(await world.untilClean(), [], 'with nobody calling');
    t.match(await world.view('brief'), { state: 'stopped', stop_reason: 'ttl' });

    const { box_id: id, pid } = await world.create();
    const following = world.follow(await world.start(id, 'echo begun; sleep 600'));
    await printed(following, 'begun');
    process.kill(pid, 'SIGKILL');
    t.match(await following, { exitCode: 6, stderr: /lost/ });
    t.same(await world.untilClean(), []);
    t.match(await world.view(id), { state: 'lost', failure_reason: /killed/ });
  });
}

t.test('twenty creates at once never pass the limit', async (t) => {
  const world = await makeBoxWorld(t);
  let most = 0;
  const counting = setInterval(() => {
    most = Math.max(most, list(join(world.stateDir, 'leases')).filter((name) => name.endsWith('.json')).length);
  }, 5);
  const results = await Promise.all(Array.from({ length: 20 }, () => world.box(['create'])));
  clearInterval(counting);
  const refused = results.filter(({ exitCode, stderr }) => exitCode === 5 && /limit of 4 active boxes/.test(stderr));
  t.same([results.filter(({ exitCode }) => exitCode === 0).length, refused.length, most], [4, 16, 4]);
  const { boxes } = await world.json(['list']);
  t.same(boxes.map(({ label }) => label).sort(), ['box-1', 'box-2', 'box-3', 'box-4']);
  t.equal((await world.create('--max-active', '5')).label, 'box-5');
});

t.test('after a restart of the host, the next command clears up, and a create takes the slot', async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  const old = await world.create('--label', 'one');
  const watchdog = processesMentioning(old.sandbox).find(({ argv }) => argv.includes('watchdog'));
  for (const pid of [watchdog.pid, old.pid]) process.kill(pid, 'SIGKILL');
  await world.untilState('one', 'lost');
  t.same(world.acq.sandboxes(), []);
  const fresh = await world.create('--label', 'one', '--max-active', '1');
  t.same(world.acq.sandboxes(), [fresh.sandbox]);
  t.equal((await world.view('one')).box_id, fresh.box_id, 'a label means the live box');
});

t.test("the backend's errors are reported", async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  for (const step of ['create', 'exec']) {
    world.acq.fault({ step, mode: 'fail', times: 1 });
    t.match(await world.box(['create']), { exitCode: 6, stdout: /^$/, stderr: `${step} failed (injected fault)` });
    t.same(await world.untilClean(), []);
  }
  const { box_id: id, sandbox } = await world.create();
  t.match((await world.cli(['logs', id])).stdout, `runs in sandbox ${sandbox}`);
  world.acq.fault({ step: 'ls', mode: 'fail', times: 1 });
  t.match(await world.box(['list']), { exitCode: 6, stdout: /running.*failed.*failed/s, stderr: /"acq ls" failed/ });

  await execa(world.acq.bin, ['rm', sandbox], { env: world.env, extendEnv: false });
  t.match(await world.view(id), { state: 'lost', failure_reason: /no longer has its sandbox/ });
  t.match(await world.sh(id, 'true'), { exitCode: 6, stderr: /before the command started/ });
});

t.test('a sandbox that cannot be removed fails stop, and keeps its slot', async (t) => {
  const world = await makeBoxWorld(t, { backend: 'sbx' });
  const { box_id: id } = await world.create();
  world.acq.fault({ step: 'rm', mode: 'fail' });
  t.match(await world.box(['stop', id]), { exitCode: 6, stderr: /not fully removed.*gc/ });
  t.match(await world.box(['create', '--max-active', '1']), { exitCode: 5 });
  world.acq.clearFaults();
  t.match(await world.box(['stop', id]), { exitCode: 0, stderr: /^$/ });
  t.same(await world.untilClean(), []);
});

t.test('msb: a command in a box whose VM has stopped says so', async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  const { box_id: id, sandbox } = await world.create();
  await execa(world.acq.bin, ['stop', sandbox], { env: world.env, extendEnv: false });
  t.match(await world.sh(id, 'true'), { exitCode: 6, stderr: /VM has stopped.*create another/ });
  t.equal((await world.box(['stop', id])).exitCode, 0);
});

t.test('a box that is interrupted or stopped while it starts leaves nothing', async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  for (const [end, exitCode] of [
    [(creating) => creating.kill('SIGINT'), 130],
    [() => world.box(['stop', 'slow']), 6],
  ]) {
    world.acq.fault({ step: 'create', mode: 'hang-late', times: 1 });
    const creating = world.box(['create', '--label', 'slow']);
    await world.acq.reached('create');
    await end(creating);
    t.equal((await creating).exitCode, exitCode);
    t.same(await world.untilClean(), []);
  }
});

t.test('a damaged or newer record is reported, and hides no other', async (t) => {
  const world = await makeBoxWorld(t);
  const ids = [];
  for (const label of ['cut', 'newer', 'whole']) ids.push((await world.create('--label', label)).box_id);
  const [kept, broken] = [await world.start('whole', 'true'), await world.start('whole', 'true')];
  for (const id of ids) await world.box(['stop', id]);
  const [cut, newer] = ids.map((id) => world.records('ended', `${id}.json`));
  write(cut, read(cut).slice(0, 40));
  write(newer, JSON.stringify({ ...JSON.parse(read(newer)), version: 2 }));
  write(world.records('runs', ids[2], broken.id, 'run.json'), '{"version":1}');

  const listed = await world.box(['list', '--json']);
  t.match(listed, { exitCode: 3, stderr: /written by a newer.*is damaged/s });
  t.same(
    JSON.parse(listed.stdout).boxes.map(({ label }) => label),
    ['whole'],
  );
  t.match(await world.box(['runs', 'list', 'whole']), { exitCode: 3, stdout: kept.id, stderr: /run.json is damaged/ });
  t.match(await world.box(['view', 'cut']), { exitCode: 4, stderr: /exist: box-\w+ \(whole\)\..*is damaged/ });
});

t.test('list shows the newest of the ended boxes, and old ones expire', async (t) => {
  const world = await makeBoxWorld(t);
  const { plan } = await world.json(['fanout', '--labels', 'old', '--wait', '--', 'echo', 'hello']);
  const [{ box_id: id, directory }] = plan.admitted;
  const file = world.records('ended', `${id}.json`);
  for (let number = 10; number < 35; number++) {
    const copy = { ...JSON.parse(read(file)), id: `box-zzzzzzz${number}0000`, label: `copy-${number}` };
    write(world.records('ended', `${copy.id}.json`), JSON.stringify(copy));
  }
  const { boxes, omitted } = await world.json(['list']);
  t.same([boxes.length, boxes[0].label, omitted], [20, 'copy-34', 6]);
  t.equal((await world.json(['list', '--all'])).boxes.length, 26);
  t.equal((await world.view('old')).box_id, id);

  const longAgo = new Date(Date.now() - 15 * 86_400_000);
  utimesSync(file, longAgo, longAgo);
  await world.create();
  await until('it has expired', () => !existsSync(file));
  t.same(
    [list(world.records('runs')), list(world.records('plans')), list(world.records('ended')).length],
    [[], [], 25],
  );
  t.ok(existsSync(join(directory, 'README.md')), 'its worktree stays');
});
