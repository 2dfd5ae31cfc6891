import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { isPlanted, PLANT } from '../support/plants.js';
import { BACKENDS, DRIVERS, KEY, list, makeWorld, write } from '../support/world.js';

t.test('msb: one host port, and no credential', async (t) => {
  const world = await makeWorld(t, { backend: 'msb', acq: { globalKey: 'the-global-key' } });
  write(join(world.home, '.local/share/acq/secrets/acq.github'), 'global-github-token');
  const env = {
    GITHUB_TOKEN: 'daemons',
    SSH_AUTH_SOCK: '/run/agent',
    ACQ_SECRET_TEST_VALUE: 'wrong',
    ACQ_MSB_IMAGE: 'theirs',
  };
  await world.launch(
    world.payload({ tool: 'gemini' }),
    ['--cpus', '3', '--memory', '8G', '--image', 'mine:1', '--allow', 'db.example.test:5432'],
    { env },
  );
  const [created] = world.acq.created();
  t.equal(created.hostPorts.length, 1);
  t.not(created.hostPorts[0], world.daemon.port, "it is the gate's");
  t.same([created.secrets, created.slowSteps], [{}, []]);
  t.match(created, { cpus: '3', memory: '8G', image: 'mine:1', deniesByDefault: true });
  t.notOk(created.sshAgent);
  t.match(
    created.rules.join(' '),
    /allow@github\.com:tcp:443.*allow@db\.example\.test:tcp:5432/,
    "acq's own list stays, and a port is kept",
  );
  t.same(
    created.allow.filter((host) => host.includes('googleapis')),
    ['generativelanguage.googleapis.com'],
  );
  t.same(list(join(world.home, '.local/state/acq')), [], 'acq keeps no record of it');
});

t.test('msb: a script keeps its execute bit, a link stays one, and the owner is the same', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  write(join(world.worktree, 'run.sh'), 'echo one\n', 0o755);
  const script = 'sed -i s/one/two/ run.sh; ln -s run.sh link; git add .; git commit -qm both; id -u; stat -c %u link';
  t.equal((await world.inGuest(script)).stdout, `${process.getuid()}\n${process.getuid()}`);
  t.match(world.git(world.worktree, 'ls-tree', 'HEAD'), /120000.*link\n100755.*run.sh/);
  t.equal(world.git(world.worktree, 'status', '--porcelain'), '');
});

t.test('msb: where that cannot be arranged, nothing runs', async (t) => {
  const world = await makeWorld(t, { backend: 'msb', acq: { ignoresPath: true } });
  const result = await world.tryGuest('echo ran');
  t.match(result, {
    exitCode: 5,
    stdout: /^$/,
    stderr: /would damage your files: a link made in the guest is a plain/,
  });
  t.same(world.leftovers(), []);
});

t.test("msb: an image that cannot be pulled is exit 6, with acq's reason", async (t) => {
  const world = await makeWorld(t, { backend: 'msb', acq: { cannotPull: true } });
  t.match(await world.tryGuest('echo ran'), { exitCode: 6, stdout: /^$/, stderr: /agor-sandbox: .*failed to pull/ });
  t.same(world.leftovers(), []);
});

t.test('msb: a second backend that is logged out stops no launch, and acq is kept on this host', async (t) => {
  const world = await makeWorld(t, {
    backend: 'msb',
    acq: { otherIsLoggedOut: true },
    settings: { backend: undefined },
  });
  const env = { AGOR_ACQ_BACKEND: 'msb', MSB_BACKEND: 'cloud', ACQ_IMPL: 'python' };
  t.match(await world.launch(world.payload({ script: 'echo ran' }), [], { env }), { exitCode: 0, stdout: 'ran' });
  t.strictSame(world.acq.created()[0].secrets, { USAI_API_KEY: KEY });
  const pinned = world.acq.calls().map(({ env }) => `${env.ACQ_BACKEND} ${env.MSB_BACKEND} ${env.ACQ_IMPL}`);
  t.strictSame([...new Set(pinned)], ['msb local bash']);
});

for (const msbVersion of ['0.6.18', '0.7.7']) {
  t.test(`msb ${msbVersion}: a request that holds the placeholder arrives`, async (t) => {
    const world = await makeWorld(t, { backend: 'msb', acq: { msbVersion }, settings: { 'daemon-access': 'open' } });
    t.equal((await world.inGuest(`env | curl -fsSm 20 --data-binary @- ${world.daemon.url}/env`)).exitCode, 0);
    t.match(world.daemon.sent('POST', '/env')[0].body, 'USAI_API_KEY=$MSB_USAI_API_KEY');
    t.same(world.acq.created()[0].secrets, { USAI_API_KEY: KEY });
  });
}

for (const backend of usualOrFull(DRIVERS, BACKENDS)) {
  t.test(`${backend}: a tool that does not use USAi has no placeholder`, async (t) => {
    const world = await makeWorld(t, { backend });
    const { stdout } = await world.inGuest('echo "[$USAI_API_KEY]"', { tool: 'claude-code' });
    t.equal(stdout, '[]');
  });
}

t.test('msb: such a tool needs no key at all', async (t) => {
  const world = await makeWorld(t, { backend: 'msb', settings: { 'usai-key-file': undefined } });
  for (const args of [[], ['--usai-key-file', '/no/such/file']]) {
    t.match(await world.inGuest('echo ran', { tool: 'codex' }, args), { exitCode: 0, stdout: 'ran' });
  }
  t.same(
    world.acq.created().map(({ secrets }) => secrets),
    [{}, {}],
  );
});

for (const backend of usualOrFull(['msb'], ['msb', 'sbx'])) {
  t.test(`${backend}: the operator's own acq preferences stay out, and a read-only user gets a sandbox`, async (t) => {
    const world = await makeWorld(t, { backend });
    const theirs = dirname(write(join(world.root, 'their-kit/spec.yaml'), 'name: theirs\n'));
    write(join(world.home, '.config/acq/config.yaml'), `extra_kits: ${theirs}\n`);
    const payload = world.payload({
      principalBranchAccess: 'read',
      script: 'touch made 2>/dev/null || echo read-only',
    });
    const env = { ACQ_CLONE: '1', ACQ_ACTIVATE_PROJECT_ENV: '1', ACQ_FORWARD_HOST_SOCKETS: '/run/docker.sock' };
    for (const more of [{}, { ACQ_EXTRA_KITS: theirs }]) {
      t.equal((await world.launch(payload, [], { env: { ...env, ...more } })).stdout, 'read-only');
      const { kits, clonesWorkspace, hostSockets } = world.acq.created().at(-1);
      t.same([kits.includes(theirs), clonesWorkspace, hostSockets], [false, false, []]);
    }
    t.same(
      world.acq.calls().filter((call) => call.step === 'exec' && call.env.ACQ_ACTIVATE_PROJECT_ENV !== '0'),
      [],
    );
  });
}

t.test('msb: the strict tier gets our lines alone', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const result = await world.launch(world.payload(), [], { env: { ACQ_NETWORK_TIER: 'strict' } });
  t.equal(result.exitCode, 0);
  t.notMatch(world.acq.created()[0].rules.join(' '), 'pypi');
});

t.test("msb: without a key file, acq's global key is used and left alone", async (t) => {
  const world = await makeWorld(t, {
    backend: 'msb',
    acq: { globalKey: 'the-global-key' },
    settings: { 'usai-key-file': undefined },
  });
  t.equal((await world.inGuest('true')).exitCode, 0);
  t.same(world.acq.created()[0].secrets, { USAI_API_KEY: 'the-global-key' });
  t.notMatch(
    world.acq
      .calls()
      .map(({ step }) => step)
      .join(),
    /secret (set|rm)/,
  );
});

t.test('msb: a locked keyring does not matter with a key file', async (t) => {
  const world = await makeWorld(t, { backend: 'msb', acq: { lockedKeyring: true } });
  t.equal((await world.inGuest('true')).exitCode, 0);
});

t.test('sbx: a key file is exit 3, with the command to run', async (t) => {
  const world = await makeWorld(t, { backend: 'sbx' });
  t.match(await world.tryGuest('true', {}, ['--usai-key-file', world.keyFile]), {
    exitCode: 3,
    stderr: /secret set -g usai" at a terminal/,
  });
  await world.inGuest('true', {}, ['--cpus', '3', '--memory', '512M', '--daemon-access', 'open']);
  t.match(world.acq.created(), [{ cpus: '3', memory: '512M', hostPorts: [world.daemon.port] }]);
});

t.test('auto asks acq once and pins the answer', async (t) => {
  const world = await makeWorld(t, { backend: 'sbx', settings: { backend: undefined } });
  t.equal((await world.inGuest('true')).exitCode, 0);
  const [first, ...later] = world.acq.calls();
  t.equal(first.step, 'version');
  t.same([...new Set(later.map(({ env }) => env.ACQ_BACKEND))], ['sbx']);
});

t.test('auto never falls back to local', async (t) => {
  const world = await makeWorld(t, { backend: 'msb', acq: { backend: 'none' }, settings: { backend: undefined } });
  t.match(await world.tryGuest('echo ran'), { exitCode: 3, stdout: /^$/, stderr: /acq found no backend/ });
});

t.test('--ssh-agent forwards the agent and leaves signing on', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const agent = join(world.root, 'agent');
  const server = createServer().listen(agent);
  t.teardown(() => server.close());
  const payload = world.payload({ script: 'git config commit.gpgsign' });
  t.equal((await world.launch(payload)).stdout, 'false');
  t.match(await world.launch(payload, ['--ssh-agent']), { exitCode: 3, stderr: /needs SSH_AUTH_SOCK/ });
  t.equal((await world.launch(payload, ['--ssh-agent'], { env: { SSH_AUTH_SOCK: agent } })).stdout, 'true');
  t.same(
    world.acq.created().map(({ sshAgent }) => Boolean(sshAgent)),
    [false, true],
  );
});

t.test('a backend that never answers is a time-out that names the step', async (t) => {
  const world = await makeWorld(t, { backend: 'msb', settings: { 'create-timeout': '1s' } });
  for (const step of ['create', 'secret set']) {
    world.acq.fault({ step, mode: 'hang', times: 1 });
    t.match(await world.tryGuest('true'), { exitCode: 6, stderr: new RegExp(`"acq ${step}" timed out after \\d+s`) });
    t.same(world.leftovers(), []);
  }
});

t.test("an exec that fails before the executor starts is exit 6, not acq's 1", async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  world.acq.fault({ step: 'exec', mode: 'fail' });
  t.match(await world.tryGuest('true'), {
    exitCode: 6,
    stderr: /"acq exec" ended with exit code 1 before the command started/,
  });
});

t.test("an image's own executor is run, and the host's is not mounted", async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const own = await world.inGuest('', {}, ['--guest-executor', `sh -c 'test -e ${world.executor} || echo "only $0"'`]);
  t.equal(own.stdout, 'only --stdin');
  t.match(await world.tryGuest('', {}, ['--guest-executor', 'not-there']), {
    exitCode: 3,
    stderr: /not-there could not be started in the sandbox/,
  });
});

t.test('a failed rm is retried, reported and left for gc, and keeps the exit code', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  world.acq.fault({ step: 'rm', mode: 'fail' });
  const result = await world.inGuest(`${PLANT}; exit 9`);
  t.match(result, { exitCode: 9, stderr: /is not fully removed: "acq rm" failed.*agor-sandbox gc/ });
  t.ok(world.acq.calls().filter(({ step }) => step === 'rm').length > 1);
  t.same([world.acq.sandboxes().length, world.acq.secrets()], [1, []], 'the secret goes all the same');
  t.notOk(isPlanted(world), 'and the guard runs');
  world.acq.clearFaults();
  t.match(await world.cli(['gc']), { exitCode: 0, stdout: /removed sandbox agor-/ });
  t.same(world.leftovers(), []);
});
