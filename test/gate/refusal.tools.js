import { createServer } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { need } from '../services/support.js';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { DRIVERS, makeQuickWorld, write } from '../support/world.js';
import { connections, FAR } from './support.js';

const WORDS = /agor-sandbox: the sandbox was denied \S+: no rule allows it\. Ask the user to run this on the host/;

t.test('npm ci of 368 packages from a closed registry fails with our words, and asks once for each', async (t) => {
  const world = await makeQuickWorld(t);
  const names = Array.from({ length: 368 }, (_, index) => `package-${index}`);
  const dependencies = Object.fromEntries(names.map((name) => [name, '1.0.0']));
  const locked = (name) => ({ version: '1.0.0', resolved: `https://registry.example.test/${name}.tgz` });
  const packages = { '': { dependencies }, ...Object.fromEntries(names.map((n) => [`node_modules/${n}`, locked(n)])) };
  write(join(world.worktree, 'package.json'), JSON.stringify({ dependencies }));
  write(join(world.worktree, 'package-lock.json'), JSON.stringify({ lockfileVersion: 3, packages }));
  const result = await world.inGuest('timeout 120 npm ci --no-audit --registry https://registry.example.test 2>&1');
  t.match(result, { exitCode: 1, stdout: WORDS });
  const denials = (await connections(world)).reduce((sum, { count }) => sum + count, 0);
  t.ok(denials > 0 && denials < 2 * names.length, `${denials} denials`);
});

for (const backend of DRIVERS) {
  t.test(`${backend}: curl and git show why an https address is refused`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    for (const command of ['curl -sS', 'git ls-remote']) {
      t.match((await world.inGuest(`${command} https://closed.example.test/app 2>&1`)).stdout, WORDS, command);
    }
  });
}

t.test('a connection that was refused works once its host is allowed', async (t) => {
  const world = await makeQuickWorld(t, { usesProxy: true });
  const server = createServer(await makeTls(world), (_, response) => response.end('served'));
  const at = `${FAR}:${await listen(t, server, FAR)}`;
  const running = world.inGuest(`curl -s --rate 120/m "https://${at}/[1-100]" | grep -m1 -o served`);
  await new Promise((resolve) => running.stderr.once('data', resolve));
  await world.cli(['allow', at]);
  t.match((await running).stdout, /^served/);
});

t.test("Chromium trusts a company's authority, as the guest's other programs do", async (t) => {
  need('chromium');
  const world = await makeQuickWorld(t);
  const server = createServer(await makeTls(world), (_, response) => response.end('<p>served'));
  const at = `${FAR}:${await listen(t, server, FAR)}`;
  const script = `chromium --headless --no-sandbox --dump-dom https://${at}`;
  t.match((await world.inGuest(script, {}, ['--allow', at])).stdout, '<p>served');
  t.strictSame(world.daemon.told(), [], 'what it dials by itself draws no advice');
});
