import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed, processesMentioning } from '../support/wait.js';
import { list, makeWorld, read, write } from '../support/world.js';
import { answers, CALL, copyPrograms, GIT_TOKEN, need, startGitHost, startRegistry } from './support.js';

need('buildah');

async function worldWithServices(t, backend, policy) {
  const world = await makeWorld(t, { backend });
  const [git, registry] = await Promise.all([startGitHost(t, world), startRegistry(t)]);
  world.configure({
    service: ['builder', 'provisioner'],
    policy,
    'allow-registry': registry,
    'build-isolation': 'chroot',
    'allow-repo': 'acme/*',
    'git-host': git.url,
    'git-token-file': git.tokenFile,
  });
  return { world, git, registry };
}

for (const backend of usualOrFull(['local', 'sbx'], ['local', 'msb', 'sbx'])) {
  t.test(`${backend}: an agent provisions a repository, builds it and pushes the image`, async (t) => {
    const { world, git, registry } = await worldWithServices(t, backend, 'full-access');
    const { id } = git.commit('acme/good', { Dockerfile: 'FROM scratch\nCOPY hello /\n', hello: 'hi\n' });
    git.commit('acme/bad', { passwords: { link: '/etc/passwd' } });
    const result = await world.inGuest(`${CALL}
      call POST $PROVISIONER_URL/repo/provision '{"repo": "acme/good", "wait": true}' | tee answer
      call POST $PROVISIONER_URL/repo/provision '{"repo": "acme/bad", "wait": true}'
      delivered=$(sed 's/.*"path":"\\([^"]*\\)".*/\\1/' answer)
      ls $delivered/.. > delivered; cp -r $delivered good; env > env; cp $AGOR_SANDBOX_CONTEXT context
      call POST $BUILDER_URL/build '{"tag": "${registry}/good:1", "context_dir": "good"}'
      call POST $BUILDER_URL/push '{"tag": "${registry}/good:1"}'`);
    t.equal(result.exitCode, 0, result.stderr);
    const [good, bad, built, pushed] = answers(result);
    t.match(good, { status: 200, body: { status: 'completed', commit: id } });
    t.match(bad, { status: 422, body: { status: 'rejected', findings: [{ type: 'symlink_escape' }] } });
    t.match([built, pushed], Array(2).fill({ status: 200, body: { status: 'completed' } }));
    const accept = 'application/vnd.oci.image.manifest.v1+json';
    const manifest = await (await fetch(`http://${registry}/v2/good/manifests/1`, { headers: { accept } })).json();
    t.equal(manifest.config.digest, `sha256:${built.body.image_id}`, 'the registry has that very image');

    const inWorktree = (path) => read(join(world.worktree, path));
    t.match(inWorktree('delivered'), /^good-\w+\n$/, 'the bad one was not delivered');
    for (const file of ['env', 'good/.git/config']) t.notMatch(inWorktree(file), new RegExp(`${GIT_TOKEN}|Basic`));
    t.match(inWorktree('context'), /\$BUILDER_URL.*`POST \/push`.*`tag` \(string, required\)/s);
    t.same(world.leftovers(), []);
  });
}

t.test('under restricted, /push and /images get 403 however the path is spelled', async (t) => {
  const { world } = await worldWithServices(t, 'local', 'restricted');
  const spell = (name) => [
    ...[`/${name}`, `//${name}`, `/${name}/`, `/./${name}`, `/build/../${name}`, `/build/%2e%2e/${name}`],
    ...[`/jobs/..%2F${name}`, `/jobs/..%252F${name}`, `/jobs/..\\${name}`, `/jobs/..;/${name}`, `/${name};/build`],
    ...[`/${name}?/build`, `/${name.toUpperCase()}`, `/%${name.charCodeAt(0).toString(16)}${name.slice(1)}`],
    ...[`/${name}%00`, `/../builder/${name}`, `/tools.json/../${name}`],
  ];
  const calls = [...spell('push').map((path) => ['POST', path]), ...spell('images').map((path) => ['GET', path])];
  const script = [...calls, ['GET', '/tools.json'], ['GET', '/openapi.json']].map(
    ([method, path]) => `call ${method} "$BUILDER_URL"'${path}'`,
  );
  const all = answers(await world.inGuest(`${CALL}${script.join('\n')}\ncp $AGOR_SANDBOX_CONTEXT context`));
  const [tools, openApi] = all.splice(-2);
  t.same(
    all.map(({ status, body }, index) => `${calls[index][1]} ${status} ${body.error}`),
    calls.map(([, path]) => `${path} 403 policy_denied`),
  );
  const routes = ['POST /build', 'GET /jobs/{id}', 'GET /jobs/{id}/log', 'POST /jobs/{id}/cancel'];
  t.same(all[0].body.allowed, [...routes, 'GET /openapi.json', 'GET /tools.json']);
  t.same(
    tools.body.tools.map(({ endpoint }) => endpoint),
    routes,
  );
  t.same(
    Object.keys(openApi.body.paths),
    routes.map((route) => route.split(' ')[1]),
  );
  t.notMatch(read(join(world.worktree, 'context')), /\/push|\/images/);
  const [log] = list(join(world.stateDir, 'logs'));
  t.match(read(join(world.stateDir, 'logs', log)), 'gateway: denied POST "/builder//push": no rule allows POST /push');
});

for (const signal of ['SIGTERM', 'SIGKILL']) {
  t.test(`${signal} in the middle of a build leaves nothing`, async (t) => {
    const { world } = await worldWithServices(t, 'local', 'restricted');
    copyPrograms(join(world.worktree, 'root'), 'sh', 'sleep', 'setsid');
    const step = `setsid sh -c 'echo began; sleep 600; : ${world.root}' & wait`;
    write(join(world.worktree, 'Dockerfile'), `FROM scratch\nCOPY root /\nRUN ${step}\n`);
    const running = world.inGuest(`${CALL}
      id=$(call POST $BUILDER_URL/build '{"tag": "slow", "wait": false}' | cut -d'"' -f4)
      until call GET $BUILDER_URL/jobs/$id/log | grep -q waitbegan; do sleep 0.05; done; echo building; sleep 600`);
    await printed(running, 'building');
    const store = /\/var\/tmp\/agor-build-\w+/.exec(processesMentioning(world.root).map(({ argv }) => argv))[0];
    t.not(list(store).length, 0);
    running.kill(signal);
    await running;
    t.same(await world.untilClean(), []);
    t.same(list(store), [], 'nor any image');
  });
}
