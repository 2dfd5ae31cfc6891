import { mkdirSync, symlinkSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { execaSync } from 'execa';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { processesMentioning, until } from '../support/wait.js';
import { makeWorld, write } from '../support/world.js';
import { copyPrograms, need, send, serve, startRegistry, TOKEN } from './support.js';

const BASE = 'FROM scratch\nCOPY root /\n';

async function builderIn(t, world, args = [], env) {
  const builder = await serve(t, world, 'builder', ['--workspace', world.worktree, ...args], env);
  copyPrograms(join(world.worktree, 'root'), 'sh', 'bash', 'sleep');
  builder.build = (dockerfile, fields) => {
    write(join(world.worktree, 'Dockerfile'), dockerfile);
    return builder.post('/build', { tag: 'app', ...fields });
  };
  builder.logOf = async ({ body }) => (await builder.get(`/jobs/${body.id}/log`)).body;
  return builder;
}

t.test('a bad request gets a 4xx with its cause, and the server keeps serving', async (t) => {
  const world = await makeWorld(t);
  const { url, get, post, running } = await builderIn(t, world);
  const chunked = { authorization: `Bearer ${TOKEN}`, 'transfer-encoding': 'chunked' };
  const cases = [
    [send(url, 'GET', '/images', '', {}), 401, /no token/],
    [send(url, 'GET', '/jobs/1', '', { authorization: 'Bearer wrong' }), 401, /token is wrong/],
    [post('/build', '{"tag":'), 400, /not valid JSON/],
    [post('/build', '['.repeat(100_000)), 400, /deeper than 200 levels/],
    [post('/build', {}), 400, /^tag: /],
    [post('/build', { tag: '--help' }), 400, /^tag: must be an image name/],
    [post('/build', { tag: 'app', context: '.' }), 400, /Unrecognized key: "context"/],
    [post('/build', { tag: 'x'.repeat(1024 * 1024) }), 413, /1 MB/],
    [send(url, 'POST', '/build', 'x'.repeat(1024 * 1024 + 1), chunked), 413, /1 MB/],
    [post('/build', { tag: 'app', build_args: { BUILDKIT_SYNTAX: 'x' } }), 400, /^build_args/],
    [post('/build', { tag: 'app', target: '--help' }), 400, /^target: must name a stage/],
    [get('/jobs/1'), 404, /no job/],
    [get('/nothing'), 404, /tools.json/],
  ];
  for (const [answer, status, detail] of cases) t.match(await answer, { status, body: { detail } });
  t.equal((await send(url, 'GET', '/healthz', '', {})).status, 200);
  const [build] = (await get('/tools.json')).body.tools;
  t.match(build, { endpoint: 'POST /build', input_schema: { properties: { context_dir: { default: '.' } } } });
  t.same(build.input_schema.required, ['tag']);
  running.kill();
  t.equal((await running).exitCode, 0);
  t.match(await world.cli(['serve', 'builder', '--port', '0']), { exitCode: 2, stderr: /needs a token/ });
});

t.test('a build takes arguments and a stage, returns its output, and reuses its layers', async (t) => {
  const world = await makeWorld(t);
  const { build } = await builderIn(t, world, ['--build-isolation', 'chroot']);
  const stamp = 'read id </proc/sys/kernel/random/uuid; echo "$WORD-$id"';
  const dockerfile = `FROM scratch AS first\nCOPY root /\nARG WORD\nRUN ${stamp}\nFROM first\nRUN exit 1\n`;
  const fields = { target: 'first', build_args: { WORD: 'a b=$(c)' } };
  const first = await build(dockerfile, fields);
  t.match(first, { status: 200, body: { output: /^a b=\$\(c\)-\w{8}-/m } });
  const again = await build(dockerfile, fields);
  t.match(again.body, { image_id: first.body.image_id, output: /Using cache/ });
  t.notMatch(again.body.output, /^a b=/m, 'the step does not run again');
  t.match((await build(dockerfile, { ...fields, build_args: { WORD: 'new' } })).body.output, /^new-/m);
  const swapped = await build('ARG BASE=scratch\nFROM $BASE\n', { build_args: { BASE: 'localhost:9/other' } });
  t.match(swapped, { status: 403, body: { detail: /not in an allowed registry/ } }, 'an argument cannot swap the base');
});

t.test('a build reads nothing outside the workspace', async (t) => {
  const world = await makeWorld(t);
  const { build, logOf } = await builderIn(t, world, ['--build-isolation', 'chroot']);
  const outside = `${world.worktree}-2`;
  const secret = write(join(outside, 'Dockerfile'), 'FROM scratch\nLABEL private=yes\n');
  symlinkSync(outside, join(world.worktree, 'folder-link'));
  symlinkSync(secret, join(world.worktree, 'file-link'));
  symlinkSync('root', join(world.worktree, 'inner-link'));
  execaSync('mkfifo', [join(world.worktree, 'fifo')]);
  const paths = [
    ...[outside, '../feature-2', 'folder-link', 'missing'].map((path) => ({ context_dir: path })),
    ...[secret, '../feature-2/Dockerfile', 'file-link'].map((path) => ({ dockerfile: path })),
  ];
  for (const fields of paths) {
    t.match(
      await build(BASE, fields),
      { status: 403, body: { detail: /outside the workspace/ } },
      JSON.stringify(fields),
    );
  }
  t.match(await build(BASE, { dockerfile: 'fifo' }), { status: 400, body: { detail: /must be a file/ } });
  const inner = { context_dir: 'inner-link', dockerfile: '../Dockerfile' };
  t.equal((await build('FROM scratch\nCOPY bin/sh /\n', inner)).status, 200, 'a link that stays inside is followed');

  const copied = await build('FROM scratch\nCOPY file-link /x\n');
  t.match(copied, { status: 422, body: { status: 'failed', detail: /COPY file-link/ } });
  t.notMatch(copied.body.detail + (await logOf(copied)), /\/var\/tmp/, "the host's paths are left out");

  const refused = [
    [`FROM dir:${outside}`, /not in an allowed registry/],
    ['ARG BASE=localhost:9/x\nFROM $BASE', /localhost:9\/x:latest is not in an allowed/],
    [`${BASE}COPY --from=localhost:9/x / /`, /not in an allowed registry/],
    [`${BASE}ADD http://localhost:9/x /`, /Line 3 .* ADD from the network/],
    [`${BASE}RUN --mount=type=bind,source=..,target=/x true`, /no plain cache/],
    [`${BASE}RUN true <<END\nRUN --mount=type=bind,source=..,target=/x true\nEND`, /Line 4 .* no plain cache/],
    [`${BASE}RUN --network=host true`, /has --network/],
    [`${BASE}ONBUILD ADD http://localhost:9/x /`, /ONBUILD/],
  ];
  for (const [dockerfile, detail] of refused) t.match(await build(dockerfile), { status: 403, body: { detail } });

  const cached = await build(`# syntax=localhost:9/x\n${BASE}RUN --mount=type=cache,target=/cache echo > /cache/a\n`);
  t.equal(cached.status, 200, cached.body.detail ?? 'a cache mount is taken');

  write(join(world.worktree, '.dockerignore'), 'big\n*.md\n!README.md\n');
  mkdirSync(join(world.worktree, 'big'));
  execaSync('truncate', ['-s', '3G', join(world.worktree, 'big', 'file')]);
  t.equal((await build(`${BASE}COPY README.md /\n`)).status, 200, 'what is ignored is not copied');
  write(join(world.worktree, '.dockerignore'), '');
  t.match(await build(BASE), { status: 422, body: { detail: /larger than 2 GB/ } });
});

for (const [isolation, network, isReached] of [
  ['oci', 'none', false],
  ['chroot', 'none', false],
  ['oci', 'host', true],
]) {
  t.test(
    `with ${isolation} isolation and network ${network}, a step ${isReached ? 'reaches' : 'misses'} the host`,
    async (t) => {
      const world = await makeWorld(t);
      const chosen = [
        ...(isolation === 'oci' ? [] : ['--build-isolation', isolation]),
        ...(isReached ? ['--build-network', network] : []),
      ];
      const { build, logOf } = await builderIn(t, world, chosen);
      const port = await listen(t, createServer());
      const step = `: 2>/dev/null > /dev/tcp/127.0.0.1/${port} && echo open || echo closed; test -e /proc/${process.pid} || echo alone`;
      const built = await build(`${BASE}RUN ["bash", "-c", "${step}; echo token=$API_TOKEN."]\n`);
      t.equal(built.status, 200, built.body.detail);
      t.match(await logOf(built), `\n${isReached ? 'open' : 'closed'}\n`);
      t.match(await logOf(built), '\nalone\ntoken=.\n');
    },
  );
}

t.test('a long build is a job with a status, a bounded log and a cancel', async (t) => {
  const world = await makeWorld(t);
  const { url, build, get, post, logOf } = await builderIn(t, world);
  const steps = () => processesMentioning(`: ${world.root}`).length;
  const slow = `${BASE}RUN ["bash", "-c", "printf '%s\\\\n' {1..100000}; sleep 600; : ${world.root}"]\n`;
  const first = await build(slow, { wait: false });
  t.match(first, { status: 202, body: { status: 'building' } });
  const log = await until('the step has printed', async () => (await logOf(first)).match(/^.*\n100000\n/s)?.[0]);
  t.match(log, /^\[earlier output is left out\]\n\d+\n/);
  t.ok(log.length < 300_000);

  const waiting = request(`${url}/build`, { method: 'POST', headers: { authorization: `Bearer ${TOKEN}` } });
  waiting.on('error', () => {}).end('{"tag": "other"}');
  await until('both steps run', () => steps() === 2);
  t.match(await post('/build', { tag: 'third' }), { status: 429, body: { detail: first.body.id } });
  waiting.destroy();
  await until('the build whose caller hung up has ended', () => steps() === 1);
  t.match(await post(`/jobs/${first.body.id}/cancel`), { status: 200, body: { status: 'cancelled' } });
  await until('no step runs', () => steps() === 0);
  t.equal((await get(`/jobs/${first.body.id}`)).body.status, 'cancelled');
  t.same((await get('/images')).body.images, []);
});

/** podman takes Docker's commands, so with a store of its own it stands in for a daemon that others use too. */
function installDocker(world, registry) {
  const store = join(world.root, 'docker');
  const conf = write(join(store, 'registries.conf'), `[[registry]]\nlocation = "${registry}"\ninsecure = true\n`);
  const flags = `--root ${store}/root --runroot ${store}/run --tmpdir ${store}/tmp --storage-driver vfs --events-backend none`;
  const script = `#!/bin/sh\nCONTAINERS_REGISTRIES_CONF=${conf} exec ${need('podman')} ${flags} "$@"\n`;
  const program = write(join(world.root, 'bin', 'docker'), script, 0o755);
  return (...args) => execaSync(program, args, { env: world.env }).stdout;
}

for (const engine of ['buildah', 'podman', 'docker']) {
  t.test(`${engine}: a caller sees and pushes only its own images, to allowed registries`, async (t) => {
    const world = await makeWorld(t);
    const registry = await startRegistry(t);
    const docker = engine === 'docker' ? installDocker(world, registry) : undefined;
    const args = ['--build-engine', engine, '--allow-registry', `${registry}/team`];
    const [mine, theirs] = await Promise.all([builderIn(t, world, args), builderIn(t, world, args)]);
    const { body: built } = await mine.build('FROM scratch\nCOPY README.md /\n');
    t.match((await mine.get('/images')).body.images, [{ tag: 'app', id: built.image_id }], built.detail);
    t.same((await theirs.get('/images')).body.images, []);
    const destination = `${registry}/team/app:1`;
    t.equal((await theirs.post('/push', { tag: 'app', destination })).status, 404);
    for (const other of [`${registry}/team2/app`, 'localhost:9/team/app']) {
      t.match(await mine.post('/push', { tag: 'app', destination: other }), {
        status: 403,
        body: { detail: /--allow-registry/ },
      });
    }
    for (const _ of [1, 2]) t.equal((await mine.post('/push', { tag: 'app:latest', destination })).status, 200);
    t.same((await (await fetch(`http://${registry}/v2/_catalog`)).json()).repositories, ['team/app']);

    const derived = await theirs.build(`FROM ${destination} AS base\nFROM scratch\nCOPY --from=base README.md /copy\n`);
    t.equal(derived.status, 200, derived.body.detail ?? 'an allowed base image is pulled');
    t.match(await theirs.build(`FROM ${registry}/team/none\n`), { status: 422, body: { detail: /does not have it/ } });
    if (!docker) return;

    docker('tag', derived.body.image_id, `${registry}/team/users`);
    t.equal((await mine.post('/push', { tag: 'app', destination: `${registry}/team/users` })).status, 409);
    for (const { running } of [theirs, mine]) await Promise.all([running.kill(), running]);
    t.notMatch(docker('images', '--quiet', '--no-trunc'), derived.body.image_id, 'its images go with it');
  });
}

t.test('a file that --hide names is neither in the context nor a Dockerfile', async (t) => {
  const world = await makeWorld(t);
  write(join(world.worktree, 'app/.env'), 'private');
  const { build, post } = await builderIn(t, world, ['--hide', '/app/.env']);
  write(join(world.worktree, 'app/Dockerfile'), 'FROM scratch\nCOPY .env /\n');
  t.match(await post('/build', { tag: 'app', context_dir: 'app' }), { body: { error: /.+/, detail: /no such file/ } });
  t.match(await build('', { dockerfile: 'app/.env' }), { body: { detail: /hidden from the sandbox/ } });
});
