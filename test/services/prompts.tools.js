import t from 'tap';
import { makeWorld } from '../support/world.js';
import { answers, CALL, startGitHost, writePolicy } from './support.js';

const starting = (path) => ({ rules: [{ allow: { method: 'POST', path } }] });

async function worldWith(t, builder) {
  const world = await makeWorld(t);
  const git = await startGitHost(t, world);
  git.commit('acme/app', { 'images/Containerfile': 'FROM scratch\nCOPY version /\n', version: '1' });
  world.configure({
    service: ['builder', 'provisioner'],
    policy: writePolicy(world, { builder, provisioner: starting('/repo/provision') }),
    'allow-repo': 'acme/*',
    'allow-registry': 'registry.example.test/team',
    'git-host': git.url,
    'git-token-file': git.tokenFile,
  });
  return world;
}

t.test('calls that were written for OpenShell fetch a repository and build it where it is', async (t) => {
  const world = await worldWith(t, starting('/build'));
  const script = `${CALL}field() { grep -o "\\"$1\\":\\"[^\\"]*" | head -n 1 | cut -d'"' -f4; }
    for path in tools.json openapi.json images; do curl -s -w ' %{http_code}' $BUILDER_URL/$path | tr -d '\\n'; echo; done
    call POST $PROVISIONER_URL/repo/provision '{"repo":"acme/app","dest":"/sandbox/app","sandbox":"s"}' | tee /tmp/repo
    call POST $BUILDER_URL/build '{"tag":"app","dockerfile":"images/Containerfile","sandbox":"s","dest":"/sandbox/a.tar",
      "wait":false,"context_dir":"'$(field path </tmp/repo)'"}' >/tmp/job
    call GET "$BUILDER_URL/jobs/$(field id </tmp/job)?wait=true"
    call POST $BUILDER_URL/build '{"tag":"app","context_dir":"'$(field path </tmp/repo)/../..'"}'
    cat $AGOR_SANDBOX_CONTEXT >&2`;
  const result = await world.inGuest(script);
  const [tools, openApi, images, repo, built, outside] = answers(result);
  t.same(
    tools.body.tools.map(({ endpoint }) => endpoint),
    ['POST /build', 'GET /jobs/{id}', 'GET /jobs/{id}/log'],
    'discovery needs no token, and follows the policy',
  );
  t.same(Object.keys(openApi.body.paths), ['/build', '/jobs/{id}', '/jobs/{id}/log']);
  t.equal(images.status, 401);
  t.match(repo, { status: 200, body: { status: 'completed', note: /not put at dest/ } });
  t.match(built, { status: 200, body: { status: 'completed', output: /COPY version/, note: /No file is written/ } });
  t.equal(outside.status, 403);
  t.match(
    result.stderr,
    /Registries that are allowed.*registry.example.test\/team.*Repositories that are allowed: acme\/\*/s,
  );
});

t.test('where a deny rule hides the jobs, the instructions say to wait', async (t) => {
  const world = await worldWith(t, { ...starting('/build'), deny_rules: [{ method: 'GET', path: '/jobs/**' }] });
  const { stdout } = await world.inGuest('sed "/### provisioner/q" $AGOR_SANDBOX_CONTEXT');
  t.match(stdout, /`wait` .* Always send true/);
  t.notMatch(stdout, /GET \/jobs|If false/);
});
