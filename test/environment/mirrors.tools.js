import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { join } from 'node:path';
import * as toml from 'smol-toml';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { INSTALLED, installed } from '../support/agents.js';
import { makeQuickWorld, write } from '../support/world.js';

t.test("package managers use the host's mirrors, without its credentials", async (t) => {
  const world = await makeQuickWorld(t);
  const asked = [];
  const registry = createServer(({ url, headers }, response) => {
    asked.push([url, headers.authorization]);
    const body = {
      name: '@acme/lib',
      'dist-tags': { latest: '1.2.3' },
      versions: { '1.2.3': { name: '@acme/lib', version: '1.2.3' } },
    };
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  });
  const at = `127.0.0.2:${await listen(t, registry, '127.0.0.2')}`;
  const files = {
    '.npmrc': `\uFEFF@acme:registry = http://${at}/\r\n//${at}/:_authToken=secret\r\n`,
    '.config/pip/pip.conf':
      '[global]\nindex-url = https://me:secret@pip.example.test/simple\nextra-index-url =\n    https://more.example.test/\n',
    '.cargo/config.toml':
      '[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+https://cargo.example.test/"\n[registries.own]\nindex = "https://own.example.test/"\ntoken = "secret"\n',
    '.config/go/env': 'GOPROXY=https://me:secret@go.example.test,direct\n',
    '.m2/settings.xml':
      '<settings><servers><server><password>secret</password></server></servers><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://maven.example.test/r</url></mirror></mirrors></settings>',
  };
  for (const [path, text] of Object.entries(files)) write(join(world.home, path), text);
  const args = ['--allow', 'npm,pypi,cargo,go,maven'];
  const script =
    'npm view --no-update-notifier @acme/lib version; cat ~/.npmrc ~/.cargo/config.toml ~/.m2/settings.xml; env';
  const { stdout } = await world.inGuest(script, {}, args);
  t.match(stdout, /^1\.2\.3\n.*replace-with = "m".*<url>https:\/\/maven/s);
  for (const line of ['PIP_INDEX_URL=https://pip.example.test/simple', 'GOPROXY=https://go.example.test,direct'])
    t.match(stdout, line);
  t.notMatch(stdout, 'secret');
  t.same(asked, [['/@acme%2flib', undefined]]);
  t.same(
    (await world.plan(undefined, args)).allow
      .filter((entry) => entry.includes('.example.test'))
      .map((entry) => entry.split('.')[0]),
    ['pip', 'more', 'cargo', 'own', 'go', 'maven'],
  );
  t.notMatch(
    (await world.inGuest('env', {}, ['--allow', 'npm'])).stdout,
    'PIP_INDEX_URL',
    'a mirror that is closed is not set',
  );
  t.match((await world.cli(['allow', 'npm'])).stdout, `allowed ${at}`);
});

t.test("Yarn takes its registry from the project, then from the host's Yarn, and then from its npm", async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: ['npm'], mount: [`${INSTALLED}:ro`] } });
  const get = `node ${installed('@yarnpkg/cli-dist/bin/yarn.js')} config get`;
  const registry = async () => (await world.inGuest(`${get} npmRegistryServer`)).stdout;
  write(join(world.home, '.npmrc'), 'registry=https://npm.example.test/\n');
  write(join(world.home, '.yarnrc.yml'), '# Nothing yet.\n');
  t.equal(await registry(), 'https://npm.example.test');

  const scope = '{ npmRegistryServer: "https://me:secret@acme.example.test", npmAuthToken: secret }';
  write(
    join(world.home, '.yarnrc.yml'),
    `npmRegistryServer: https://yarn.example.test\nnpmScopes:\n  acme: ${scope}\n`,
  );
  t.equal(await registry(), 'https://yarn.example.test');
  const { stdout } = await world.inGuest(`${get} npmScopes --json; grep -c secret ~/.yarnrc.yml`);
  t.match(stdout, /"npmRegistryServer":"https:\/\/acme\.example\.test".*\n0$/);
  t.ok((await world.plan()).allow.includes('acme.example.test:443'));

  write(join(world.worktree, '.yarnrc.yml'), 'npmRegistryServer: https://project.example.test\n');
  t.equal(await registry(), 'https://project.example.test');
});

t.test("uv has the host's indexes in the form in which the host has them, so that uv.lock stays", async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: ['pypi'] } });
  const seen = async (env) => {
    const script = 'cat ~/.config/uv/uv.toml; echo ---; env | grep "^UV_.*INDEX"';
    const [file, variables] = (await world.launch(world.payload({ script }), [], { env })).stdout.split('---');
    return [toml.parse(file), variables.trim()];
  };
  write(join(world.home, '.config/pip/pip.conf'), '[global]\nindex-url = https://pip.example.test/simple\n');
  t.same(await seen(), [{ pip: { 'index-url': 'https://pip.example.test/simple' } }, '']);

  write(
    join(world.home, '.config/uv/uv.toml'),
    'cache-dir = "/host"\n[[index]]\nurl = "https://me:secret@uv.example.test/"\ndefault = true\n',
  );
  t.same(await seen({ UV_INDEX: 'own=https://me:secret@own.example.test/' }), [
    { index: [{ url: 'https://uv.example.test/', default: true }] },
    'UV_INDEX=own=https://own.example.test/',
  ]);
  t.ok((await world.plan()).allow.includes('uv.example.test:443'));
});

t.test('what is no mirror opens nothing and breaks nothing', async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: ['cargo', 'go', 'maven'] } });
  const blocker =
    '<mirror><mirrorOf>external:http:*</mirrorOf><url>http://0.0.0.0/</url><blocked>true</blocked></mirror>';
  const mirror = '<mirror><mirrorOf>central</mirrorOf><url>https://maven.example.test/</url></mirror>';
  const registries = { own: { index: 'sparse+https://own.example.test/' } };
  const files = {
    '.m2/settings.xml': `<settings><mirrors>${blocker}${mirror}</mirrors></settings>`,
    '.cargo/config.toml': toml.stringify({
      source: { 'crates-io': { 'replace-with': 'v' }, v: { directory: '/vendor' } },
      registries,
    }),
    '.config/go/env': 'GOPRIVATE=git.example.test/*\nGOPROXY=direct\n',
  };
  for (const [path, text] of Object.entries(files)) write(join(world.home, path), text);
  const { stdout } = await world.inGuest('env | grep ^GOPR; cat ~/.m2/settings.xml; echo; cat ~/.cargo/config.toml');
  const [go, maven, ...cargo] = stdout.split('\n');
  t.equal(go, 'GOPRIVATE=git.example.test/*');
  t.equal(maven, files['.m2/settings.xml']);
  t.same(toml.parse(cargo.join('\n')), { source: {}, registries });
  t.notMatch(JSON.stringify((await world.plan()).allow), /:80"/);
  const allowed = (await world.cli(['allow', 'maven'])).stdout;
  t.match(allowed, 'maven.example.test:443');
  t.notMatch(allowed, '0.0.0.0');
});

t.test("a variable that the user saved outranks the host's mirror, and one of the daemon's does not", async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: ['go'], toolchain: ['python'] } });
  write(join(world.home, '.config/go/env'), 'GOPROXY=https://go.example.test\nGOPRIVATE=host.example.test\n');
  write(join(world.home, '.pyenv/bin/pyenv'), '');
  const saved = { GOPRIVATE: 'user.example.test', PYENV_ROOT: '/elsewhere' };
  const env = { ...saved, GOPROXY: 'off', AGOR_USER_ENV_KEYS: Object.keys(saved).join() };
  const { stdout } = await world.launch(world.payload({ script: 'echo $GOPRIVATE $GOPROXY $PYENV_ROOT' }, { env }));
  t.equal(stdout, `user.example.test https://go.example.test ${world.home}/.pyenv`);
});

t.test('the recipe for a registry that needs a login works for npm and pnpm', async (t) => {
  const world = await makeQuickWorld(t);
  const token = 'the-token-of-the-registry';
  const body = {
    name: 'lib',
    'dist-tags': { latest: '1.2.3' },
    versions: { '1.2.3': { name: 'lib', version: '1.2.3', dist: { tarball: 'https://localhost/lib.tgz' } } },
  };
  const registry = createSecureServer(await makeTls(world), ({ headers }, response) =>
    response.writeHead(headers.authorization === `Bearer ${token}` ? 200 : 401).end(JSON.stringify(body)),
  );
  const at = `localhost:${await listen(t, registry)}`;
  write(join(world.home, '.npmrc'), `registry=https://${at}/\n//${at}/:_authToken=${token}\n`);
  const file = write(
    join(world.home, 'npmrc for agents'),
    `registry=https://${at}/\n//${at}/:_authToken=agor-sandbox\n`,
  );
  world.configure({
    allow: ['npm'],
    secret: [`REGISTRY_TOKEN=${write(join(world.home, 'keys/registry'), token)}@${at}`],
    mount: [`${file}:ro`, `${INSTALLED}:ro`],
  });
  const script = `npm view --fetch-retries 0 lib version; ${installed(`@pnpm/exe.linux-${process.arch}/pnpm`)} view lib version`;
  t.equal((await world.inGuest(script)).stdout.includes('1.2.3'), false, 'the secret alone is not sent');
  t.equal((await world.inGuest(script, {}, ['--env', `NPM_CONFIG_USERCONFIG=${file}`])).stdout, '1.2.3\n1.2.3');
});

t.test('preferences that decide what is installed or locked hold with no mirror, and bring no login', async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: ['npm', 'pypi'] } });
  write(join(world.home, '.npmrc'), 'ignore-scripts=true\r\nsave-prefix = "~"\r\nfund=false\r\n_authToken=secret\r\n');
  const options = { 'exclude-newer': '7 days', resolution: 'lowest' };
  write(join(world.home, '.config/uv/uv.toml'), toml.stringify({ ...options, 'publish-url': 'https://secret/' }));
  write(join(world.worktree, 'package.json'), '{"scripts":{"prepare":"touch ran"}}');
  write(join(world.worktree, '.npmrc'), 'fund=true\n');
  const npm = await world.inGuest(
    'npm install -s --offline; ls ran; npm config get save-prefix fund; grep secret ~/.npmrc',
  );
  t.equal(npm.stdout, 'save-prefix=~\nfund=true');
  const { pip: _, ...given } = toml.parse((await world.inGuest('cat ~/.config/uv/uv.toml')).stdout);
  t.same(given, options);
});

t.test("a box follows the shell's variables for mirrors and authorities, as run does", async (t) => {
  const world = await makeBoxWorld(t, { isQuick: false });
  const server = createSecureServer(await makeTls(world), (_, response) => response.end('served'));
  const at = `127.0.0.2:${await listen(t, server, '127.0.0.2')}`;
  const { NODE_EXTRA_CA_CERTS: authority } = world.env;
  delete world.env.NODE_EXTRA_CA_CERTS;
  world.env.YARN_NPM_REGISTRY_SERVER = `https://${at}`;
  for (const name of ['REQUESTS_CA_BUNDLE', 'npm_config_cafile', 'CARGO_HTTP_CAINFO']) {
    world.env[name] = authority;
    const { box_id: box } = await world.create('--allow', 'npm,cargo');
    t.match(await world.sh(box, 'curl -sS "$YARN_NPM_REGISTRY_SERVER"'), { stdout: 'served' }, name);
    delete world.env[name];
  }
});
