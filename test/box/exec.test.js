import { randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { usualOrFull } from '../support/breadth.js';
import { printed, until } from '../support/wait.js';
import { BACKENDS, DRIVERS, KEY, write } from '../support/world.js';
import { makeBoxWorld, stubbornTree, untilFile } from './support.js';

// On msb a command's stdio travels in the channel, and on sbx through "acq exec".
for (const backend of BACKENDS) {
  t.test(`${backend}: exec behaves as the command itself would`, async (t) => {
    const world = await makeBoxWorld(t, { backend, isQuick: false });
    const created = await world.create('--label', 'one');
    t.match(created, { label: 'one', state: 'running', setup_status: 'done', backend, directory: world.worktree });

    const words = ['a b', '', "it's", '"$(id)"', '!x', '--json', '--help', '--', '*', 'two\nlines', 'é\\'];
    const echoed = await world.box(['exec', 'one', '--', 'printf', '%s\\0', ...words]);
    t.same(echoed.stdout.split('\0').slice(0, -1), words, 'argv is kept');

    const bytes = randomBytes(5 * 1024 * 1024);
    const raw = { input: bytes, encoding: 'buffer', stripFinalNewline: false };
    const copied = await world.sh('one', 'cat /dev/stdin; printf oops >/dev/stderr; exit 7', raw);
    t.ok(bytes.equals(copied.stdout), 'every byte passes, both ways');
    t.same([Buffer.from(copied.stderr).toString(), copied.exitCode], ['oops', 7]);

    const stdin = new PassThrough();
    const talk = world.sh('one', 'echo ready; read word; echo "got $word"', { input: stdin });
    await printed(talk, 'ready');
    stdin.end('this\n');
    t.equal((await talk).stdout, 'ready\ngot this', 'both directions stream');

    const open = await world.sh('one', 'echo done', { stdin: 'pipe', timeout: 30_000 });
    t.match(open, { exitCode: 0, timedOut: false, stdout: 'done' }, 'it ends while stdin is still open');
    const early = await world.sh('one', 'head -c 1 >/dev/null', { input: bytes });
    t.same([early.exitCode, early.stderr], [0, ''], 'input that is left unread draws no comment');

    await world.sh('one', 'echo 1 >~/kept; echo 2 >/tmp/kept; echo 3 >work; git add work; git commit -qm "in a box"');
    const seen = await world.sh(created.box_id, `cat ~/kept /tmp/kept ${world.keyFile}; echo "$USAI_API_KEY" >&2`);
    t.equal(seen.stdout, '1\n2', "its own files persist, and the host's are hidden");
    t.notMatch(seen.stderr, KEY);
    t.equal(world.git(world.repo, 'log', '-1', '--format=%s, %an', 'feature'), 'in a box, Test Operator');
    t.match(await world.box(['exec', 'one', '--', 'no-such-program']), { exitCode: 127, stderr: /no-such-program/ });

    t.match((await world.json(['stop', 'one'])).box, { state: 'stopped', stop_reason: 'requested', stopped_at: /^2/ });
    t.match(await world.sh('one', 'true'), { exitCode: 6, stderr: /is stopped/ });
    t.same(await world.untilClean(), []);
  });
}

for (const backend of DRIVERS) {
  t.test(`${backend}: a time-out, a signal or a killed client ends the whole tree, and the box stays`, async (t) => {
    const world = await makeBoxWorld(t, { backend });
    const { box_id: id } = await world.create();
    const bystander = await world.start(id, untilFile('go'));
    const tree = stubbornTree();

    const limited = world.box(['exec', id, '--timeout', '4', '--', 'sh', '-c', tree.script]);
    await tree.grown();
    t.match(await limited, { exitCode: 124, stderr: /timed out after 4s/ });
    t.same(tree.sleepers(), []);

    for (const [signal, trapped, end] of [
      ['SIGHUP', 'TERM', { exitCode: 129 }],
      ['SIGINT', 'INT', { signal: 'SIGINT' }],
    ]) {
      const interrupted = world.sh(id, `${tree.script.replace('wait', '')} trap 'echo tidied; exit' ${trapped}; wait`);
      await tree.grown();
      interrupted.kill(signal);
      t.match(await interrupted, { ...end, stdout: 'tidied' }, `the command gets SIG${trapped} first`);
      await until('the tree is gone', () => tree.sleepers().length === 0);
    }

    const listens = `for name in USR1 USR2 QUIT; do trap "echo $name" $name; done; echo ready; while :; do sleep 0.05; done`;
    const listening = world.sh(id, `exec 2>/dev/null; ulimit -c 0; ${listens}`);
    await printed(listening, 'ready');
    for (const name of ['USR1', 'USR2', 'QUIT']) {
      listening.kill(`SIG${name}`);
      await printed(listening, name);
    }
    listening.kill();
    t.match(
      await listening,
      { exitCode: 143, stdout: 'ready\nUSR1\nUSR2\nQUIT', stderr: /^$/ },
      'others are passed on',
    );

    const killed = world.sh(id, tree.script);
    await tree.grown();
    killed.kill('SIGKILL');
    await until('the tree is gone', () => tree.sleepers().length === 0);

    write(join(world.worktree, 'go'), '');
    t.equal((await world.follow(bystander)).exitCode, 0, 'another command in the box is not touched');
  });
}

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: an Agor task is listed, and can be entered`, async (t) => {
    const world = await makeBoxWorld(t, { backend });
    const payload = world.payload({ script: `echo inside >/tmp/note; echo ready; ${untilFile('go')}` });
    const task = world.launch(payload);
    await printed(task, 'ready');
    const { taskId } = payload.params;
    const { boxes } = await world.json(['list']);
    t.match(boxes, [{ kind: 'task', label: taskId, state: 'running', directory: world.worktree }]);
    const entered = { exitCode: 0, stdout: `inside\n${world.worktree}` };
    t.match(await world.sh(taskId, 'cat /tmp/note; pwd'), entered);
    t.match(await world.box(['stop', boxes[0].box_id]), { exitCode: 5, stderr: /Stop it where it was started/ });
    write(join(world.worktree, 'go'), '');
    t.equal((await task).exitCode, 0);
    t.same((await world.json(['list'])).boxes, []);
  });
}

t.test('on acq a command gets its SIGTERM at once, however long a further exec takes', async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  const { box_id: id } = await world.create();
  const running = world.sh(id, 'trap "echo tidied; exit" TERM; echo ready; sleep 600 & wait');
  await printed(running, 'ready');
  world.acq.fault({ step: 'exec', mode: 'hang' });
  running.kill('SIGTERM');
  await printed(running, 'tidied');
  running.kill('SIGKILL');
  t.equal((await running).stdout, 'ready\ntidied');
});

t.test('exec --json gives the result, with the end of a long stream', async (t) => {
  const world = await makeBoxWorld(t);
  const { box_id } = await world.create();
  const script = 'head -c 3000000 /dev/zero | tr "\\0" x; echo end; echo oops >&2; exit 3';
  const { exitCode, stdout } = await world.box(['exec', box_id, '--json', '--', 'sh', '-c', script]);
  const { stdout: kept, ...rest } = JSON.parse(stdout).result;
  t.equal(exitCode, 3);
  t.same([kept.length, kept.slice(-5)], [1024 * 1024, 'xend\n']);
  const flags = { timed_out: false, stdout_truncated: true, stderr_truncated: false };
  t.same(rest, { box_id, exit_code: 3, stderr: 'oops\n', ...flags });
});

t.test('a reader that leaves ends the command quietly, and one that stalls does not hold off a time-out', async (t) => {
  const world = await makeBoxWorld(t);
  const { box_id: id } = await world.create();
  const endless = world.box(['exec', id, '--', 'yes'], { buffer: { stdout: false } });
  endless.stdout.once('data', () => endless.stdout.destroy());
  t.same([(await endless).exitCode, (await endless).stderr], [141, '']);

  const tree = stubbornTree();
  const args = ['exec', id, '--timeout', '3', '--', 'sh', '-c', `yes & ${tree.script}`];
  const stalled = world.box(args, { buffer: false });
  stalled.stdout.on('data', () => {}).pause();
  await tree.grown();
  await until('the tree is gone', () => tree.sleepers().length === 0);
  stalled.stdout.resume();
  t.equal((await stalled).exitCode, 124);
});

t.test('a box reaches only what --allow opened when it was created', async (t) => {
  const world = await makeBoxWorld(t);
  const serve = (text) => createServer((_, response) => response.end(text));
  const [open, closed] = [await listen(t, serve('open')), await listen(t, serve('closed'))];
  const { box_id: id } = await world.create('--allow', `localhost:${open}`);
  const script = `curl -fs localhost:${open}; curl -fs localhost:${closed}; curl -fs closed.example.test`;
  const result = await world.sh(id, script);
  t.equal(result.stdout, 'open');
  t.match(result.stderr, 'To allow it, add: --allow closed.example.test');
});
