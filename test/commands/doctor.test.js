import { chmodSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { BIN, makeWorld, read, WITHOUT_TAP, write } from '../support/world.js';

async function doctor(world, ...args) {
  const { exitCode, stdout } = await world.cli(['doctor', '--json', ...args]);
  const { ok, checks } = JSON.parse(stdout);
  const faults = checks.filter(({ status }) => status === 'fail');
  return {
    exitCode,
    ok,
    faults,
    names: faults.map(({ name }) => name),
    check: (wanted) => checks.find(({ name }) => name === wanted),
  };
}

/** What doctor takes for a Node that can run Agor. */
function installNode22(world) {
  write(join(world.root, 'bin/node'), `#!/bin/sh\nexec ${process.execPath} "$@"\n`, 0o755);
  write(
    join(world.root, 'include/node/node_version.h'),
    '#define NODE_MAJOR_VERSION 22\n#define NODE_MINOR_VERSION 12\n',
  );
}

t.test('doctor names each fault with its fix, and passes once init has run', async (t) => {
  const world = await makeWorld(t);
  installNode22(world);
  const config = write(join(world.dataHome, 'config.yaml'), `daemon:\n  port: ${world.daemon.port}\n`);
  const before = await doctor(world);
  t.same([before.exitCode, before.ok, before.names], [3, false, ['template', 'environments', 'terminals']]);
  t.ok(before.faults.every(({ fix }) => fix.includes('init --write')));
  t.match(before.check('key'), { status: 'warn', fix: /chmod 600/ });

  chmodSync(world.keyFile, 0o600);
  await world.cli(['init', '--write']);
  t.match(await world.cli(['doctor']), { exitCode: 0, stdout: /OK {3}key.*Nothing failed/s });

  const good = read(config);
  for (const [change, name, observed] of [
    [['exec ', ''], 'template', /does not start with "exec"/],
    [['.cjs', '.cjs --dry-run'], 'template', /dry runs/],
    [['.cjs', '.cjs --bakend x'], 'template', /unknown flag --bakend/],
    [['.cjs', '.cjs --executor /gone'], 'executor', /\/gone does not exist/],
    [['.cjs', '.cjs --usai-key-file /gone'], 'key', /\/gone does not exist/],
    [['.cjs', '.cjs --state-dir /dev/null/x'], 'state folder', /not a writable folder/],
    [['daemon:', 'daemon:\n  deployment_id: x'], 'template', /no execution.executor_response/],
  ]) {
    write(config, good.replace(...change));
    t.match((await doctor(world)).check(name), { status: 'fail', observed }, String(observed));
  }
  write(config, good);
  await new Promise((resolve) => world.daemon.server.close(resolve));
  t.same((await doctor(world)).names, ['daemon']);
});

t.test('with an open daemon, doctor names the keys that it hands out, and never their values', async (t) => {
  const world = await makeWorld(t, { settings: { 'daemon-access': 'open' } });
  const env = { OPENAI_API_KEY: 'from-the-daemon', GEMINI_API_KEY: 'agor-sandbox' };
  const daemon = execa('sleep', ['600'], { env, extendEnv: false, reject: false });
  t.teardown(() => daemon.kill());
  write(join(world.dataHome, 'daemon.pid'), `${daemon.pid}`);
  const checkWith = async (credentials) => {
    write(join(world.dataHome, 'config.yaml'), JSON.stringify({ daemon: { port: world.daemon.port }, credentials }));
    return (await doctor(world)).check('shared keys');
  };
  const check = await checkWith({ ANTHROPIC_API_KEY: 'from-the-file', OPENAI_API_KEY: '' });
  t.match(check, {
    status: 'warn',
    observed: /ANTHROPIC_API_KEY from "credentials" in .*, and OPENAI_API_KEY from the daemon's environment, because/,
    fix: /--secret ANTHROPIC_API_KEY=FILE@api.anthropic.com --secret OPENAI_API_KEY=FILE@api.openai.com\.$/,
  });
  t.notMatch(JSON.stringify(check), /from-the-/);
  t.equal(await checkWith({ OPENAI_API_KEY: 'agor-sandbox' }), undefined, "the config outranks the daemon's variable");
  t.match(await checkWith({ USAI_API_KEY: 'from-the-file' }), { fix: /--usai-key-file FILE/ });
  world.configure({ 'daemon-access': 'branch' });
  t.equal(await checkWith({ USAI_API_KEY: 'from-the-file' }), undefined, 'the filter keeps them outside');
});

t.test("doctor checks acq, its key, the host's awk and virtualisation", async (t) => {
  const world = await makeWorld(t, { backend: 'msb', settings: { 'usai-key-file': undefined } });
  write(join(world.dataHome, 'config.yaml'), `daemon:\n  port: ${world.daemon.port}\n`);
  write(join(world.root, 'bin/awk'), '#!/bin/sh\nexit 1\n', 0o755);
  const { check } = await doctor(world);
  t.match(check('backend'), { status: 'ok', observed: /uses msb/ });
  t.match(check('key'), { status: 'warn', fix: /secret set -g usai/ });
  t.match(check('awk'), { status: 'fail', fix: /gawk/ });
  t.match(check('virtualisation').observed, existsSync('/dev/kvm') ? /is usable|cannot open/ : /does not exist/);
  t.match((await doctor(world, '--acq-bin', '/x/key/acq')).check('backend'), { status: 'fail', observed: /not found/ });
});

t.test("doctor checks msb's version, the image's Node and acq's kind", async (t) => {
  const worldWith = async (acq) => {
    const world = await makeWorld(t, { backend: 'msb', acq });
    write(join(world.dataHome, 'config.yaml'), `daemon:\n  port: ${world.daemon.port}\n`);
    return world;
  };
  for (const [acq, name, expected] of [
    [{ msbVersion: '0.6.9' }, 'msb', { status: 'fail', fix: /0\.6\.18/ }],
    [{ msbVersion: '0.7.1' }, 'msb', { status: 'fail', observed: /refuses/ }],
    [{ nodeVersion: '20.19.0' }, 'image', { status: 'fail', observed: /has Node 20\.19\.0/ }],
    [{ nodeVersion: '22.12.0', msbVersion: '0.7.7' }, 'image', { status: 'ok' }],
    [{ ignoresPath: true }, 'image', { status: 'fail', observed: /would damage your files/ }],
  ]) {
    const world = await worldWith(acq);
    t.match((await doctor(world)).check(name), expected, JSON.stringify(acq));
    t.same(world.leftovers(), []);
  }
  const world = await worldWith({});
  const rewritten = write(join(world.root, 'other-acq'), '#!/bin/sh\necho acq 2.0\n', 0o755);
  t.match((await doctor(world, '--acq-bin', rewritten)).check('acq'), { status: 'fail', observed: /not an acq that/ });
});

t.test('doctor explains an allowed name that resolves to a private address', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const hosts = write(join(world.root, 'hosts'), '127.0.0.1 localhost\n10.1.2.3 git.corp.test\n');
  const check = async (allow) => {
    const withHosts = ['-Urmn', 'sh', '-c', `mount --bind ${hosts} /etc/hosts && exec "$@"`, 'sh'];
    const command = [...WITHOUT_TAP, process.execPath, BIN, 'doctor', '--json', '--dry-run', '--allow', allow];
    const { stdout } = await execa('unshare', [...withHosts, ...command], {
      env: world.env,
      extendEnv: false,
      reject: false,
    });
    return JSON.parse(stdout).checks.find(({ name }) => name === 'allowed hosts');
  };
  t.match(await check('git.corp.test:443'), {
    status: 'warn',
    observed: /git\.corp\.test/,
    fix: /--allow 10\.1\.2\.3,/,
  });
  t.equal(await check('git.corp.test:443,10.1.2.3'), undefined);
});
