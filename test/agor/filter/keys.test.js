import { existsSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { FAR } from '../../gate/support.js';
import { listen } from '../../stand-ins/daemon.js';
import { makeTls } from '../../stand-ins/usai.js';
import { DRIVERS, list, makeWorld, write } from '../../support/world.js';
import { makeFilterWorld } from './support.js';

/** An allowed server that records the credentials of each request. */
async function startApi(t, world, scheme = 'https') {
  const seen = [];
  const record = ({ headers }, response) => response.end(`${seen.push(headers.authorization ?? headers['x-tenant'])}`);
  const server = scheme === 'https' ? createTlsServer(await makeTls(world), record) : createServer(record);
  const at = `${FAR}:${await listen(t, server, FAR)}`;
  world.configure({ allow: at });
  return { seen, url: `${scheme}://${at}/v1` };
}

const useKey = async ({ call, rest }, url) => {
  const reply = await call('create', 'config/resolve-api-key', { taskId: 'task', keyName: 'OPENAI_API_KEY' }, {});
  await rest('GET', url, undefined, reply.connection?.OPENAI_API_KEY ?? reply.apiKey);
  return reply;
};

for (const [backend, scheme] of [...DRIVERS.map((name) => [name, 'https']), ['local', 'http']]) {
  t.test(`${backend}: the key that the daemon hands out works at its saved ${scheme} address`, async (t) => {
    const world = await makeFilterWorld(t, { backend });
    const { url, seen } = await startApi(t, world, scheme);
    const reply = await world.asTask(useKey, { given: url, fields: { env: { OPENAI_BASE_URL: url } } });
    t.match(reply.apiKey, /^fake_value_/);
    t.strictSame(seen, ['Bearer real-key-of-the-user']);
  });
}

t.test('that key goes to no other allowed host', async (t) => {
  const world = await makeFilterWorld(t);
  const { url, seen } = await startApi(t, world);
  const { apiKey } = await world.asTask(useKey, { given: url });
  t.strictSame(seen, [`Bearer ${apiKey}`]);
  t.match(apiKey, /^fake_value_/);
});

t.test("the saved word stands for the operator's secret, and a user's own key outranks that", async (t) => {
  const world = await makeFilterWorld(t);
  const { url, seen } = await startApi(t, world);
  world.configure({
    secret: `OPENAI_API_KEY=${write(join(world.home, 'key'), 'of-the-operator')}@${new URL(url).host}`,
  });
  const options = { given: url, fields: { env: { OPENAI_BASE_URL: url } } };
  await world.asTask(useKey, options);
  world.agor.replies['create config/resolve-api-key'] = () => ({ apiKey: 'agor-sandbox' });
  t.equal((await world.asTask(useKey, options)).apiKey, 'agor-sandbox');
  t.strictSame(seen, ['Bearer real-key-of-the-user', 'Bearer of-the-operator']);
});

t.test('--expose gives the guest the real key', async (t) => {
  const world = await makeFilterWorld(t);
  const { url } = await startApi(t, world);
  t.match(await world.asTask(useKey, { given: url, args: ['--expose', 'OPENAI_API_KEY'] }), {
    apiKey: 'real-key-of-the-user',
  });
});

t.test("new Agor: a key's reply is built anew, and goes by the address in it", async (t) => {
  const world = await makeFilterWorld(t);
  const { url, seen } = await startApi(t, world);
  world.agor.replies['create config/resolve-api-key'] = () => ({
    apiKey: 'real-key-of-the-user',
    connection: { OPENAI_API_KEY: 'real-key-of-the-user', OPENAI_BASE_URL: url, LATER_TOKEN: 'real-later-token' },
    later: { secret: 'real-later-secret' },
    useNativeAuth: false,
  });
  const reply = await world.asTask(useKey, { given: url, fields: { executorMode: 'autonomous' } });
  t.match(reply, { useNativeAuth: false, connection: { OPENAI_BASE_URL: url, LATER_TOKEN: /^fake_value_/ } });
  t.notMatch(JSON.stringify(reply), 'real-');
  t.strictSame(seen, ['Bearer real-key-of-the-user']);
});

t.test("an MCP server's tokens are placeholders, which work at its address", async (t) => {
  const world = await makeFilterWorld(t);
  const { url, seen } = await startApi(t, world);
  const server = (name, more) => ({ mcp_server_id: name, name, transport: 'http', url, ...more });
  const oauth = {
    type: 'oauth',
    oauth_access_token: 'real-access',
    oauth_refresh_token: 'real-refresh',
    oauth_client_secret: 'real-client',
  };
  Object.assign(world.agor.replies, {
    'find mcp-servers': () => ({
      data: [server('bearer', { auth: { type: 'bearer', token: 'real-bearer' } }), server('oauth', { auth: oauth })],
    }),
    'find sessions/own/mcp-servers': () => [{ server: server('later', { headers: { 'X-Tenant': 'real-tenant' } }) }],
    'create mcp-servers/oauth-auth-headers': () => ({ headers: { later: { authorization: 'Bearer real-header' } } }),
  });
  const replies = await world.asTask(
    async ({ call, rest }, url) => {
      const { data } = await call('find', 'mcp-servers', { scope: 'global' });
      for (const { auth } of data) await rest('GET', url, undefined, auth.token ?? auth.oauth_access_token);
      const [{ server }] = await call('find', 'sessions/own/mcp-servers', { includeMetadata: true });
      const { headers } = await call('create', 'mcp-servers/oauth-auth-headers', { mcp_server_ids: ['later'] }, {});
      await fetch(url, { headers: server.headers });
      await fetch(url, { headers: headers.later });
      return [data, server, headers];
    },
    { given: url },
  );
  t.notMatch(JSON.stringify(replies), 'real-');
  t.strictSame(seen, ['Bearer real-bearer', 'Bearer real-access', 'real-tenant', 'Bearer real-header']);
  t.strictSame(world.daemon.told(), []);
});

t.test(
  'a client secret that no placeholder can stand for stays out, and the user is told how to let it in',
  async (t) => {
    const world = await makeFilterWorld(t);
    const auth = { type: 'jwt', api_token: 'real-name', api_secret: 'real-secret' };
    world.agor.replies['find mcp-servers'] = () => [
      { mcp_server_id: 'a', name: 'my-charts', transport: 'http', url: 'https://charts.test', auth },
    ];
    const find = ({ call }) => call('find', 'mcp-servers', { scope: 'global' });
    t.strictSame((await world.asTask(find))[0].auth, { type: 'jwt' });
    t.match(world.daemon.told(), [/my-charts cannot log in.*`--expose MCP_MY_CHARTS`/]);
    t.strictSame((await world.asTask(find, { args: ['--expose', 'MCP_MY_CHARTS'] }))[0].auth, auth);
  },
);

t.test('the variables that Codex saved are gone at the next turn, and after gc', async (t) => {
  const world = await makeWorld(t);
  const save = () =>
    world.inGuest('cd $CODEX_HOME; ls; mkdir shell_snapshots; echo real-key > shell_snapshots/a.sh', { tool: 'codex' });
  await save();
  const agents = join(world.stateDir, 'agents');
  const codex = join(agents, list(agents)[0], 'codex');
  t.strictSame(list(join(codex, 'shell_snapshots')), ['a.sh']);
  t.match(await save(), { exitCode: 0, stderr: /^$/ });
  await world.cli(['gc']);
  t.notOk(existsSync(join(codex, 'shell_snapshots')));

  const ofHost = write(join(world.home, 'kept/a.sh'), '');
  symlinkSync(join(world.home, 'kept'), join(codex, 'shell_snapshots'));
  await world.cli(['gc']);
  t.ok(existsSync(ofHost), 'a link there is not followed');
});
