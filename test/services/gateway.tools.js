import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { parse } from 'yaml';
import { printed, processesMentioning } from '../support/wait.js';
import { list, makeWorld, read, write } from '../support/world.js';
import { answers, CALL, listEcho, send, writePolicy } from './support.js';

const RULES = [
  { allow: { method: 'GET', path: '/notes/[0-9]*' } },
  { allow: { method: 'POST', path: '/notes' } },
  { allow: { method: 'POST', path: '/crash' } },
];

async function echoWorld(t, backend = 'local') {
  const world = await makeWorld(t, { backend });
  world.configure({ services: listEcho(world), policy: writePolicy(world, { echo: { rules: RULES } }) });
  return world;
}

/** Starts a task that waits, and returns what its guest was given. `end` runs a last script in it. */
async function holdTask(world, env) {
  const script = 'echo "$ECHO_URL $API_TOKEN ready"; until test -e go; do sleep 0.05; done; . ./go';
  const running = world.launch(world.payload({ script }), [], { env });
  const [url, token] = (await printed(running, 'ready')).split(' ');
  const call = (method, path, body, headers) =>
    send(url, method, path, body, { authorization: `Bearer ${token}`, ...headers });
  const end = (last = '') => {
    renameSync(write(join(world.worktree, 'next'), last), join(world.worktree, 'go'));
    return running;
  };
  return { url, token, call, end, running };
}

t.test('a Python service gets the request that was judged, and a token of its own', async (t) => {
  const world = await echoWorld(t);
  const { url, token, call, end } = await holdTask(world, { AGOR_MASTER_SECRET: 'master', GITHUB_TOKEN: 'daemons' });
  const overrides = { 'x-http-method-override': 'DELETE', 'x-original-url': '/purge', 'x-trace': 'kept' };
  const { status, body: seen } = await call('POST', '//x/../%6Eotes;v=1?q=a%20b', 'José', overrides);
  t.equal(status, 200);
  t.match(seen, { method: 'POST', body: 'José', headers: { 'x-trace': 'kept' } });
  t.equal(seen.path, '/notes?q=a%20b');
  t.notMatch(JSON.stringify(seen), new RegExp(`${token}|DELETE|purge|master|daemons`));
  t.same(seen.argv, ['--port', `${seen.port}`]);
  t.equal(seen.env.AGOR_SANDBOX_WORKSPACE, world.worktree);
  const tokens = new RegExp(`${token}|${seen.env.API_TOKEN}`);
  t.notMatch(JSON.stringify([processesMentioning(world.root), world.leases()]), tokens, 'no argv or lease has a token');
  t.equal(
    (await send(`http://127.0.0.1:${seen.port}`, 'GET', '/notes/1', '', { authorization: `Bearer ${token}` })).status,
    401,
  );

  t.match(await send(url, 'GET', '/tools.json/../notes', '', {}), { status: 401, body: { detail: /has no token/ } });
  t.match(await send(url, 'GET', '/notes/1'), { status: 401, body: { detail: /token is wrong/ } });
  t.match(await call('POST', '/notes', 'x'.repeat(1024 * 1024 + 1)), { status: 413, body: { detail: /1 MB/ } });
  const endless = `yes | curl -s -X POST -T - -H 'Authorization: Bearer ${token}' ${url}/notes`;
  t.match((await execa('sh', ['-c', endless], { env: world.env, reject: false })).stdout, 'body_too_large');
  t.equal((await call('POST', '/notes', 'x'.repeat(1024 * 1024))).status, 200);
  t.match(await call('DELETE', '/notes/1'), { status: 403, body: { detail: 'no rule allows DELETE /notes/1' } });
  t.match(await call('GET', 'x/notes/1'), { status: 403, body: { detail: /one of: \/echo/ } });
  t.same(
    (await call('GET', '/tools.json')).body.tools.map(({ name }) => name),
    ['read_note'],
  );
  const openApi = (await call('GET', '/openapi.json')).body;
  t.same([Object.keys(openApi.paths), openApi.servers], [['/notes/{id}'], [{ url }]], 'made from its tools.json');

  const direct = (skip, host) => `curl -fsm 5 --noproxy '${skip}' http://${host}:${seen.port}/healthz && echo reached`;
  const tries = ['127.0.0.1', 'localhost'].flatMap((host) => [direct('*', host), direct('', host)]);
  const { stdout } = await end(`${tries.join('\n')}\necho $API_TOKEN tried`);
  t.match(stdout, /ready\n\w+ tried$/, "the service's own port is closed to the guest");
  const [log] = list(join(world.stateDir, 'logs'));
  t.notMatch(read(join(world.stateDir, 'logs', log)), tokens);
  t.match(read(join(world.stateDir, 'logs', log)), /gateway: allowed POST .*rules\[1\]/);
  await t.rejects(call('GET', '/notes/1'), { code: 'ECONNREFUSED' }, 'the gateway ends with the run');
  t.same(world.leftovers(), []);
});

t.test("one sandbox's token is no good at another's gateway", async (t) => {
  const world = await echoWorld(t);
  const [first, second] = await Promise.all([holdTask(world), holdTask(world)]);
  t.equal((await second.call('GET', '/notes/1')).status, 200);
  t.equal((await second.call('GET', '/notes/1', '', { authorization: `Bearer ${first.token}` })).status, 401);
  await Promise.all([first.end(), second.running]);
});

t.test('a service that dies is reported to the user and to the agent', async (t) => {
  const { call, end, running } = await holdTask(await echoWorld(t));
  const reported = printed(running, 'service "echo" died with exit code 9: out of ink', 'stderr');
  t.equal((await call('POST', '/crash')).status, 502);
  await reported;
  t.match(await call('GET', '/notes/1'), { status: 502, body: { detail: /has died, with exit code 9/ } });
  t.equal((await end()).exitCode, 0);
});

t.test('/healthz needs no token and no rule, and says whether the service lives', async (t) => {
  const { url, call, end, running } = await holdTask(await echoWorld(t));
  const bare = (method, path) => send(url, method, path, '', {});
  t.strictSame(await bare('GET', '/healthz'), { status: 200, body: { status: 'ok' } });
  t.equal((await bare('POST', '/healthz')).status, 401);
  t.equal((await bare('GET', '/healthz/../notes/1')).status, 401);
  const reported = printed(running, 'died with exit code 9', 'stderr');
  await call('POST', '/crash');
  await reported;
  t.match(await bare('GET', '/healthz'), { status: 502, body: { detail: /has died/ } });
  await end();
});

t.test("a guest gets 200 from the provisioner's /healthz with no token", async (t) => {
  const world = await makeWorld(t);
  world.configure({ service: ['provisioner'], policy: 'restricted' });
  const result = await world.inGuest(`curl -s -o /dev/null -w '%{http_code}' "$PROVISIONER_URL/healthz"`);
  t.equal(result.stdout, '200');
});

t.test('without a policy everything is denied, and discovery says so', async (t) => {
  const world = await echoWorld(t);
  world.configure({ policy: undefined });
  const result = await world.inGuest(`${CALL}call GET $ECHO_URL/notes/1; call GET $ECHO_URL/tools.json`);
  t.match(result.stderr, 'no --policy is set');
  const [denied, tools] = answers(result);
  t.equal(denied.status, 403);
  t.same(tools, { status: 200, body: { tools: [] } });
});

t.test("on acq the kit carries the instructions, and only the gateway's port is opened", async (t) => {
  const world = await echoWorld(t, 'sbx');
  const { url, call, end } = await holdTask(world);
  const { port } = (await call('GET', '/notes/1')).body;
  const { runDir, allow } = world.leases()[0].plan;
  const kit = parse(read(join(runDir, 'agor-daemon-egress', 'spec.yaml')));
  t.match(kit.agentContext, /### echo, at \$ECHO_URL\n\n- `GET \/notes\/\{id\}` Reads a note\.\n/);
  t.ok(allow.includes(`localhost:${new URL(url).port}`));
  t.notOk(allow.some((entry) => entry.endsWith(`:${port}`)));
  await end();
});
