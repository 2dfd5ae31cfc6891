import { mkdirSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { processesMentioning } from '../support/wait.js';
import { list, makeWorld, read, write } from '../support/world.js';

async function verify(world, args = [], env = {}) {
  const scratch = join(world.root, 'tmp');
  mkdirSync(scratch, { recursive: true });
  const { exitCode, stdout } = await world.cli(['verify', '--json', ...args], { env: { TMPDIR: scratch, ...env } });
  const transcript = JSON.parse(stdout);
  const statuses = (verdicts) => verdicts.map(({ status }) => status).join(' ');
  return {
    exitCode,
    ...transcript,
    statuses: statuses(transcript.stages),
    outOfReach: statuses(transcript.negatives),
    left: list(scratch),
  };
}

/** On acq, verify would otherwise try a public host. */
async function ownDeniedHost(t) {
  return [
    '--denied-host',
    `127.0.0.2:${await listen(
      t,
      createServer((_, response) => response.end()),
      '127.0.0.2',
    )}`,
  ];
}

t.test('with no settings at all, the six stages pass on the local backend', async (t) => {
  const world = await makeWorld(t);
  const out = join(world.root, 'ticket.md');
  const result = await verify(world, ['--config', '/dev/null', '--out', out], { AGOR_SANDBOX_DRY_RUN: '1' });
  t.has(
    result,
    {
      exitCode: 0,
      backend: 'local',
      statuses: 'PASS PASS PASS PASS PASS PASS',
      outOfReach: 'PASS PASS PASS PASS PASS PASS PASS',
    },
    'all pass',
    result.stages,
  );
  t.same(Object.keys(result.stages[0]), ['name', 'status', 'observed']);
  t.match(result.questions, [
    { question: /honour the port/, answer: 'yes' },
    { question: /reach the host/, answer: 'yes' },
  ]);
  t.equal(result.standIns.length, 3);
  t.match(read(out), /^# agor-sandbox verify\n\n6 of 6 .*\| 6\. the sandbox and its secret are gone \| PASS \|/s);
  t.same([result.left, world.leftovers()], [[], []]);
});

t.test('a sandbox that does not isolate fails', async (t) => {
  const world = await makeWorld(t);
  // This bubblewrap also shows the guest the folder in which verify keeps its files.
  const bwrap = (await execa('which', ['bwrap'])).stdout;
  const leak = `if [ "$1" = --args ]; then shift 2; set -- --args 4 --bind ${world.root}/tmp ${world.root}/tmp "$@"; fi`;
  write(join(world.root, 'bin/bwrap'), `#!/bin/sh\n${leak}\nexec ${bwrap} "$@"\n`, 0o755);
  const result = await verify(world);
  t.has(result, {
    exitCode: 1,
    statuses: 'PASS FAIL PASS PASS PASS PASS',
    outOfReach: 'PASS PASS FAIL PASS PASS PASS PASS',
  });
  t.match(result.stages[1].observed, /git directory is writable; a file beside the worktree is within reach/);
});

t.test('what cannot run is BLOCKED, with what would unblock it', async (t) => {
  const world = await makeWorld(t);
  mkdirSync(join(world.root, 'few'));
  symlinkSync((await execa('which', ['git'])).stdout, join(world.root, 'few/git'));
  for (const [args, fix] of [
    [[], /apt-get install -y bubblewrap/],
    [['--backend', 'msb'], /acq was not found/],
  ]) {
    const result = await verify(world, args, { PATH: join(world.root, 'few') });
    t.has(result, { exitCode: 3, statuses: Array(6).fill('BLOCKED').join(' ') });
    t.match(result.stages[0].observed, fix);
  }
});

t.test('msb: without a key, stage 5 alone is BLOCKED', async (t) => {
  const world = await makeWorld(t, { backend: 'msb', settings: { 'usai-key-file': undefined } });
  const result = await verify(world, await ownDeniedHost(t));
  t.has(result, {
    exitCode: 3,
    statuses: 'PASS PASS PASS PASS BLOCKED PASS',
    outOfReach: 'PASS PASS PASS PASS PASS PASS PASS',
  });
  t.match(result.stages[4].observed, /secret set -g usai/);
  t.same(world.leftovers(), []);
});

t.test('sbx: a USAi that cannot be reached is BLOCKED, not PASS', async (t) => {
  const world = await makeWorld(t, { backend: 'sbx' });
  const result = await verify(world, await ownDeniedHost(t));
  t.has(result, { exitCode: 3, statuses: 'PASS PASS PASS PASS BLOCKED PASS' });
  t.match(result.stages[4].observed, /placeholder \(sbx-cs-…\), but got no answer/);
});

t.test('a backend that ignores the port in the rule is found out', async (t) => {
  const world = await makeWorld(t, { backend: 'msb', acq: { ignoresPorts: true } });
  world.acq.fault({ step: 'create', mode: 'delay', ms: 1500 });
  const running = verify(world, await ownDeniedHost(t));
  await world.acq.reached('create');
  const listening = [...read('/proc/net/tcp').matchAll(/0100007F:(\w{4}) 0{8}:0{4} 0A +\S+ \S+ \S+ +\d+ +\d+ (\d+)/g)];
  const { pid } = processesMentioning(world.root).find(({ argv }) => argv.includes(' verify '));
  const own = (await execa('ls', ['-l', `/proc/${pid}/fd`])).stdout;
  world.acq.extraPorts = listening
    .filter(([, , inode]) => own.includes(`[${inode}]`))
    .map(([, port]) => Number.parseInt(port, 16));
  t.match(await running, {
    exitCode: 1,
    questions: [{ answer: 'no', observed: /exited 5: .*can reach Agor's daemon directly/ }, {}],
  });
});

t.test('a failed create fails stage 2, and a sandbox that stays fails stage 6', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const denied = await ownDeniedHost(t);
  world.acq.fault({ step: 'create', mode: 'fail', times: 1 });
  t.has(await verify(world, denied), { exitCode: 1, statuses: 'PASS FAIL BLOCKED BLOCKED BLOCKED BLOCKED' });
  world.acq.fault({ step: 'rm', mode: 'fail' });
  t.has(await verify(world, denied), { exitCode: 1, statuses: 'PASS PASS PASS PASS BLOCKED FAIL' });
});

t.test('a denied host that the host cannot reach either is BLOCKED', async (t) => {
  const world = await makeWorld(t);
  const server = createServer();
  const port = await listen(t, server, '127.0.0.2');
  server.close();
  const result = await verify(world, ['--denied-host', `127.0.0.2:${port}`]);
  t.has(result, {
    exitCode: 3,
    statuses: 'PASS PASS PASS PASS PASS PASS',
    outOfReach: 'PASS BLOCKED PASS PASS PASS PASS PASS',
  });
  t.match(result.negatives[1].observed, /cannot reach 127\.0\.0\.2:\d+ either.*--denied-host/);
});

t.test('a mount that hides modes and links from the host fails stage 4', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  // This msb ignores the option for the worktree alone, so the launcher's own trial passes.
  const msb = `#!/bin/bash\nexec ${world.root}/acq/backends/msb "\${@/%app\\/verify:stat-virt=off/app/verify}"\n`;
  write(join(world.root, 'bin/msb'), msb, 0o755);
  const result = await verify(world, await ownDeniedHost(t));
  t.has(result, { exitCode: 1, statuses: 'PASS PASS PASS FAIL BLOCKED PASS' });
  t.match(result.stages[3].observed, /status is not clean: M script\.sh \| T verified\.link/);
});

t.test('stage 6 waits for a teardown that outlasts the launcher', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  world.acq.fault({ step: 'rm', mode: 'delay', ms: 3000 });
  const running = verify(world, await ownDeniedHost(t));
  await world.acq.reached('rm');
  process.kill(processesMentioning(world.root).find(({ argv }) => argv.includes('probe/executor.cjs')).pid, 'SIGKILL');
  t.match((await running).stages[5], { status: 'PASS' });
});

t.test('a run that passes prints a line of evidence for each stage, and all of it with --verbose', async (t) => {
  const world = await makeWorld(t);
  const [short, long] = await Promise.all([world.cli(['verify']), world.cli(['verify', '--verbose'])]);
  t.equal(short.stdout.match(/^ {8}\S/gm).length, 6);
  t.match(long.stdout, /mounts \/.*ECONNREFUSED/s);
});
