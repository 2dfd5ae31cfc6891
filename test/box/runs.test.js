import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed, until } from '../support/wait.js';
import { BIN, DRIVERS, WITHOUT_TAP, write } from '../support/world.js';
import { makeBoxWorld, stubbornTree, untilFile } from './support.js';

const MIB = 1024 * 1024;

function inShell(world, script, options) {
  const [program, ...prefix] = WITHOUT_TAP;
  const argv = [...prefix, 'bash', '-o', 'pipefail', '-c', script, 'bash', process.execPath, BIN, 'box'];
  return execa(program, argv, { env: world.env, extendEnv: false, reject: false, stdin: 'ignore', ...options });
}

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: a run is followed live, ends with its status, and outlives its box`, async (t) => {
    const world = await makeBoxWorld(t, { backend });
    const { box_id: id } = await world.create();
    const run = await world.start(id, `echo one; echo two >&2; echo three; ${untilFile('go')}; seq 50000; exit 9`);
    t.match(run, { state: 'admitted', box_id: id, exit_status: null });
    const following = world.follow(run);
    await printed(following, 'three');
    t.equal((await world.viewRun(run)).state, 'running');
    write(join(world.worktree, 'go'), '');
    const whole = ['one', 'two', 'three', ...Array.from({ length: 50_000 }, (_, index) => index + 1)].join('\n');
    t.equal((await following).exitCode, 9);
    t.ok((await following).stdout === whole, 'no byte is lost, and stderr is in its place');

    const unfinished = await world.start(id, 'echo begun; sleep 600');
    const watching = world.follow(unfinished);
    await printed(watching, 'begun');
    await world.box(['stop', id]);
    t.match(await watching, { exitCode: 143, stderr: /cancelled: its box was stopped/ });
    t.match((await world.json(['runs', 'list', id])).runs, [
      { id: unfinished.id, state: 'cancelled', exit_status: null },
      { id: run.id, state: 'failed', exit_status: 9, output_offset: whole.length + 1 },
    ]);
    const later = await world.box(['runs', 'output', id, run.id, '--offset', '4']);
    t.ok(later.exitCode === 0 && later.stdout === whole.slice(4), 'the output is still there');
    t.same(await world.untilClean(), []);
  });

  t.test(`${backend}: cancel and a killed supervisor leave no process`, async (t) => {
    const world = await makeBoxWorld(t, { backend });
    const { box_id: id } = await world.create();
    const tree = stubbornTree();
    const cancel = async (run) => (await world.json(['runs', 'cancel', id, run.id])).run;

    const run = await world.start(id, tree.script);
    await tree.grown();
    const cancelled = await cancel(run);
    t.same(tree.sleepers(), []);
    t.match(cancelled, { state: 'cancelled', cancellation_requested_at: /^2/, cancellation_effective_at: /^2/ });
    t.same(await cancel(run), cancelled, 'a second cancel changes nothing');

    t.equal((await cancel(await world.start(id, tree.script))).state, 'cancelled', 'even before it has started');
    t.same(tree.sleepers(), []);

    const orphan = await world.start(id, tree.script);
    const following = world.follow(orphan);
    await tree.grown();
    process.kill(orphan.pid, 'SIGKILL');
    t.match(await following, { exitCode: 6, stderr: /lost: its supervisor is gone/ });
    t.equal((await world.viewRun(orphan)).state, 'lost');
    await until('the tree is gone', () => tree.sleepers().length === 0);
  });
}

t.test('a run outlives the terminal that started it, and can time out', async (t) => {
  const world = await makeBoxWorld(t);
  const { box_id } = await world.create();
  const script = `"$@" run ${box_id} -- sh -c '${untilFile('go')}; echo survived'; kill -HUP 0`;
  const { stdout: id, signal } = await inShell(world, script, { detached: true });
  t.equal(signal, 'SIGHUP');
  write(join(world.worktree, 'go'), '');
  t.match(await world.follow({ box_id, id }), { exitCode: 0, stdout: 'survived' });
  t.match(await world.viewRun({ box_id, id }), { state: 'completed', exit_status: 0 });

  const slow = await world.start(box_id, 'sleep 600', '--timeout', '1');
  t.equal((await world.follow(slow)).exitCode, 124);
  t.match(await world.viewRun(slow), { state: 'timed_out', timed_out: true, deadline_at: /^2/ });
  t.match(await world.box(['runs', 'view', box_id, '../x']), { exitCode: 4, stderr: `Its runs: ${slow.id}, ${id}.` });
});

t.test('past the cap the oldest output goes, and the reader is told', async (t) => {
  const world = await makeBoxWorld(t);
  const { box_id: id } = await world.create();
  const run = await world.start(id, `yes 1234567 | head -c ${41 * MIB}; echo end`);
  await until('it ends', async () => (await world.viewRun(run)).state === 'completed');
  t.match(await world.viewRun(run), { output_base_offset: 8 * MIB, output_offset: 41 * MIB + 4 });
  const { stdout, stderr } = await world.follow(run);
  t.ok(stdout === `${'1234567\n'.repeat((33 * MIB) / 8)}end`, 'the rest is whole');
  t.match(stderr, `${8 * MIB} bytes from offset 0 are gone: a run keeps its last 32 MiB`);
  const read = (offset) => world.json(['runs', 'output', id, run.id, '--offset', String(offset)]);
  t.equal((await read(0)).truncated, true);
  t.match(await read(41 * MIB), { run_id: run.id, output: /^end\n$/, next_offset: 41 * MIB + 4, truncated: false });
  t.match(await read(50 * MIB), { output: /^$/, next_offset: 50 * MIB });

  const piped = await inShell(world, `"$@" runs output ${id} ${run.id} --offset ${8 * MIB} | head -1`);
  t.same([piped.exitCode, piped.stdout, piped.stderr], [0, '1234567', ''], '"| head" ends it quietly');
});

t.test('JSON output never cuts a character in two', async (t) => {
  const world = await makeBoxWorld(t);
  const { box_id: id } = await world.create();
  const run = await world.start(id, `printf 'a\\342\\202'; ${untilFile('go')}; printf '\\254'`);
  await until('the first bytes are there', async () => (await world.viewRun(run)).output_offset === 3);
  const first = await world.json(['runs', 'output', id, run.id]);
  t.same([first.output, first.next_offset], ['a', 1]);
  write(join(world.worktree, 'go'), '');
  const second = await world.json(['runs', 'output', id, run.id, '--offset', '1', '--follow']);
  t.same([second.output, second.next_offset, second.run.state], ['€', 4, 'completed']);
});

for (const [mode, stderr] of [
  ['fail', /may still be running/],
  ['hang', /may still be running.*did not answer within 11s/],
]) {
  t.test(`a cancel that the backend cannot deliver is an error: ${mode}`, async (t) => {
    const world = await makeBoxWorld(t, { backend: 'sbx' });
    const { box_id: id } = await world.create('--create-timeout', '11s');
    const tree = stubbornTree();
    const run = await world.start(id, tree.script);
    await tree.grown();
    world.acq.fault({ step: 'exec', mode });
    t.match(await world.box(['runs', 'cancel', id, run.id]), { exitCode: 6, stderr });
    await world.box(['stop', id]);
    t.same(tree.sleepers(), []);
  });
}
