// A company's authority that only git or a package manager was told of.
import { copyFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { FAR } from '../gate/support.js';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { DRIVERS, makeQuickWorld, write } from '../support/world.js';

const COMMIT = '1'.repeat(40);
const PACKAGE = { name: 'lib', 'dist-tags': { latest: '1.2.3' }, versions: { '1.2.3': { version: '1.2.3' } } };

/** Two servers under an authority that no variable names. The file has the private key too. */
async function worldWithServers(t, backend) {
  const world = await makeQuickWorld(t, { backend });
  const tls = await makeTls(world);
  delete world.env.NODE_EXTRA_CA_CERTS;
  write(join(world.home, 'company.pem'), `${tls.key}${tls.cert}`);
  const answer = ({ url }, response) =>
    response.end(url.includes('/info/refs') ? `${COMMIT}\trefs/heads/main\n` : JSON.stringify(PACKAGE));
  const start = async () => `${FAR}:${await listen(t, createServer(tls, answer), FAR)}`;
  return { world, at: await start(), other: await start() };
}

/** With a secret the gate opens TLS, and so must trust the server itself. */
function secretFor(world, ...hosts) {
  return ['--secret', `TOKEN=${write(join(world.home, 'token'), 'the-value-of-a-token')}@${hosts.join()}`];
}

for (const backend of DRIVERS) {
  t.test(`${backend}: git's is trusted, and by the gate for the origin alone`, async (t) => {
    const { world, at, other } = await worldWithServers(t, backend);
    world.git(world.repo, 'remote', 'add', 'origin', `https://${at}/app.git`);
    const script = `git ls-remote origin main; curl -s https://${other}; grep -rlsa 'PRIVATE KEY' ~/.agor-sandbox`;
    const secret = secretFor(world, at, other);
    t.notMatch((await world.inGuest(script, {}, ['--allow', at])).stdout, COMMIT);
    world.git(world.home, 'config', '--global', 'http.sslCAInfo', '~/company.pem');
    t.match((await world.inGuest(script, {}, ['--allow', at])).stdout, COMMIT);
    const { stdout } = await world.inGuest(script, {}, secret);
    t.match(stdout, new RegExp(`^${COMMIT}\trefs/heads/main\nagor-sandbox: [^\n]*self.signed[^\n]*$`));
  });
}

t.test("git's for one URL is trusted there, also from the repository's own config", async (t) => {
  const { world, other } = await worldWithServers(t, 'local');
  world.git(world.repo, 'config', `http.https://${other}/.sslCAInfo`, join(world.home, 'company.pem'));
  const secret = secretFor(world, other);
  t.match((await world.inGuest(`git ls-remote https://${other}/app.git main`, {}, secret)).stdout, COMMIT);
});

t.test('one that a task can replace is not read', async (t) => {
  const { world, at } = await worldWithServers(t, 'local');
  const file = join(world.worktree, 'company.pem');
  copyFileSync(join(world.home, 'company.pem'), file);
  world.git(world.repo, 'config', `http.https://${at}/.sslCAInfo`, file);
  const secret = secretFor(world, at);
  t.match((await world.inGuest(`curl -s https://${at}`, {}, secret)).stdout, /self.signed/);
});

t.test("a box keeps git's for its later commands", async (t) => {
  const { world, at } = await worldWithServers(t, 'local');
  world.git(world.home, 'config', '--global', `http.https://${at}.sslCAInfo`, '~/company.pem');
  const { stdout: box } = await world.cli(['box', 'create', world.worktree, '--allow', at]);
  const { stdout } = await world.cli(['box', 'exec', box, '--', 'git', 'ls-remote', `https://${at}/app.git`]);
  await world.cli(['box', 'stop', box]);
  t.match(stdout, COMMIT);
});

for (const [preset, path, settings] of [
  ['npm', '.npmrc', (at) => `registry=https://${at}/\ncafile=~/company.pem\n`],
  ['pypi', '.config/pip/pip.conf', (at) => `[global]\nindex-url = https://${at}/\nCert = ~/company.pem\n`],
  [
    'cargo',
    '.cargo/config.toml',
    (at) => `[http]\ncainfo = "company.pem"\n[registries.own]\nindex = "sparse+https://${at}/"\n`,
  ],
]) {
  t.test(`that of ${path} is trusted at its mirror`, async (t) => {
    const { world, at } = await worldWithServers(t, 'local');
    write(join(world.home, path), settings(at));
    const secret = secretFor(world, at);
    const ask = async (script, ...args) => (await world.inGuest(script, {}, ['--allow', preset, ...args])).stdout;
    t.equal(await ask(`npm view --fetch-retries 0 --registry https://${at}/ lib version`), '1.2.3', 'by the guest');
    t.equal(await ask(`curl -s https://${at}/`, ...secret), JSON.stringify(PACKAGE), 'by the gate');
  });
}
