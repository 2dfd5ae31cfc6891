import { mkdirSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { startUsai } from '../stand-ins/usai.js';
import { BIN, KEY, list, makeWorld, WITHOUT_TAP } from '../support/world.js';

t.test('the key reaches USAi in the Authorization header, and nowhere that could be echoed', async (t) => {
  const world = await makeWorld(t);
  const usai = await startUsai(t, world, KEY);
  const { stdout } = await world.inGuest(`
    curl -fsS ${usai.url}/echo -H "Authorization: Bearer $USAI_API_KEY" -H "X-Request-Id: $USAI_API_KEY" -d "said $USAI_API_KEY"
    env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null; true`);
  t.match(usai.requests, [{ authorization: `Bearer ${KEY}`, body: /^said fake_value_/ }]);
  t.match(stdout, /"x-request-id":"fake_value_/);
  t.notOk(stdout.includes(KEY));
});

t.test('USAI_API_KEY is the key when there is no file, and only OpenCode needs one', async (t) => {
  const world = await makeWorld(t, { settings: { 'usai-key-file': undefined } });
  const usai = await startUsai(t, world, KEY);
  const payload = world.payload({ script: `curl -fsS ${usai.url}/models -H "Authorization: Bearer $USAI_API_KEY"` });
  t.match(await world.launch(payload, [], { env: { USAI_API_KEY: KEY } }), { exitCode: 0, stdout: /scripted/ });
  t.match(await world.inGuest('echo "[$USAI_API_KEY]"'), { exitCode: 0, stdout: '[]' });
  t.match(await world.tryGuest('true', { tool: 'opencode' }), { exitCode: 3, stderr: /OpenCode needs a USAi key/ });
});

t.test('a denied host is logged with the line that allows it, and that line works', async (t) => {
  // With nftables, an address of loopback that no rule names is the guest's own.
  const world = await makeWorld(t, { usesProxy: true });
  const port = await listen(
    t,
    createServer((_, response) => response.end('served')),
    '127.0.0.2',
  );
  const script = `curl -fsS http://127.0.0.2:${port}`;
  const denied = await world.inGuest(script);
  const [, entry] = /To allow it, add: --allow (\S+)/.exec(denied.stderr);
  t.same([denied.stdout, entry], ['', `127.0.0.2:${port}`]);
  t.equal((await world.inGuest(script, {}, ['--allow', entry])).stdout, 'served');
});

t.test('the guest has its own /tmp, and little of /etc', async (t) => {
  const world = await makeWorld(t);
  await world.inGuest('touch /tmp/first && mkdir -p ~/locked/in && chmod 0 ~/locked');
  const { stdout } = await world.inGuest(
    'ls /tmp/first /tmp/claude /etc/shadow /etc/ssl/private /var/lib/apt /var/log /root/* 2>/dev/null; touch /usr/x 2>/dev/null || echo read-only',
  );
  t.equal(stdout, 'read-only');
  t.same(world.leftovers(), []);
});

t.test('a missing program is exit 3, with the command that installs it', async (t) => {
  const world = await makeWorld(t);
  mkdirSync(join(world.root, 'few'));
  for (const name of ['git']) symlinkSync((await execa('which', [name])).stdout, join(world.root, 'few', name));
  const result = await world.launch(world.payload(), [], { env: { PATH: join(world.root, 'few') } });
  t.match(result, { exitCode: 3, stderr: /sudo apt-get install -y bubblewrap"/ });
});

/** Runs the launcher inside a user namespace, after `setup` has changed the host as that namespace sees it. */
function launchAfter(world, setup, args = []) {
  const shell = ['--user', '--map-root-user', '--mount', 'sh', '-c', `${setup} && exec "$@"`, 'sh'];
  const input = JSON.stringify(world.payload({ script: 'echo ran' }));
  return execa('unshare', [...shell, ...WITHOUT_TAP, process.execPath, BIN, ...args], {
    input,
    env: world.env,
    extendEnv: false,
    reject: false,
  });
}

t.test('a host that forbids user namespaces is told how to allow them', async (t) => {
  const world = await makeWorld(t);
  const result = await launchAfter(world, 'echo 0 > /proc/sys/user/max_user_namespaces');
  t.match(result, {
    exitCode: 3,
    stdout: /^$/,
    stderr: /forbids the user namespaces.*sysctl -w user.max_user_namespaces=/,
  });
  t.same(world.leftovers(), []);
});

t.test('a full or read-only state folder is an error before anything is created', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  mkdirSync(world.stateDir, { recursive: true });
  const full = `mount -t tmpfs -o size=4k none ${world.stateDir} && head -c 4096 /dev/zero > ${world.stateDir}/filler`;
  for (const [setup, code] of [
    [full, 'ENOSPC'],
    [`mount -t tmpfs -o ro none ${world.stateDir}`, 'EROFS'],
  ]) {
    t.match(await launchAfter(world, setup), {
      exitCode: 3,
      stderr: new RegExp(`^agor-sandbox: the state directory .* cannot be written \\(${code}\\)[^\n]*$`),
    });
  }
  t.same(world.acq.calls(), []);
});

t.test('a state folder 120 characters deep works', async (t) => {
  const world = await makeWorld(t);
  const deep = join(world.root, 'deep'.repeat(15), 'er'.repeat(30));
  t.match(await world.inGuest('echo ran', { taskId: 'long-'.repeat(40) }, ['--state-dir', deep]), {
    exitCode: 0,
    stdout: 'ran',
  });
  t.same(list(join(deep, 'leases')), []);
});
