import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { startProxy } from '../gate/support.js';
import { need } from '../services/support.js';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { makeQuickWorld, write } from '../support/world.js';

/** The name in the test's certificate. */
const HOST = 'usai.example.test';
const VALUE = 'the-real-value-7f3a';

const pom = (url) => `<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
  <parent><groupId>g</groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent>
  <repositories><repository><id>central</id><url>${url}</url></repository></repositories></project>`;
const MAVEN_SETTINGS = `<settings><servers><server><id>central</id><configuration><httpHeaders><property>
  <name>Authorization</name><value>Bearer \${env.KEY}</value></property></httpHeaders></configuration></server></servers></settings>`;
const AIOHTTP = `import aiohttp, asyncio, os, sys
async def main():
    async with aiohttp.ClientSession(headers={'Authorization': 'Bearer ' + os.environ['KEY']}) as session:
        print(await (await session.get(sys.argv[1])).text())
asyncio.run(main())`;

/** Each asks `host` for a path that starts with its own name, with the secret's placeholder. */
const clients = (host) => ({
  curl: `curl -s -H "Authorization: Bearer $KEY" https://${host}/curl`,
  git: `git -c http.extraHeader="Authorization: Bearer $KEY" ls-remote https://${host}/git`,
  npm: `npm view thing --registry https://${host}/npm/ --//${host}/npm/:_authToken=$KEY`,
  pip: `/usr/bin/python3 -m pip download -vv thing --disable-pip-version-check --index-url https://me:$KEY@${host}/pip`,
  maven: `mvn -B -q -s settings.xml -f ${host}.xml validate`,
  fetch: `node -e "fetch('https://${host}/fetch', { headers: { authorization: 'Bearer $KEY' } }).then((r) => r.text()).then(console.log)"`,
  aiohttp: `/usr/bin/python3 client.py https://${host}/aiohttp`,
  chromium: `chromium --headless --no-sandbox --dump-dom https://me:$KEY@${host}/chromium`,
});

t.test('real clients reach an allowed host with no setting, with its secret, and hear of a denial', async (t) => {
  for (const program of ['mvn', 'chromium']) need(program);
  const world = await makeQuickWorld(t);
  const logins = new Map();
  const server = createServer(await makeTls(world), ({ url, headers: { authorization } }, response) => {
    if (!authorization) return response.writeHead(401, { 'www-authenticate': 'Basic realm="x"' }).end();
    const [scheme, text] = authorization.split(' ');
    logins.set(url.split('/')[1], scheme === 'Basic' ? atob(text).replace('me:', '') : text);
    return response.writeHead(404).end();
  });
  world.env.HTTPS_PROXY = (await startProxy(t, await listen(t, server))).url;
  world.configure({ secret: `KEY=${write(join(world.home, 'key'), VALUE)}@${HOST}` });
  const closed = 'closed.example.test';
  for (const host of [HOST, closed]) write(join(world.worktree, `${host}.xml`), pom(`https://${host}/maven`));
  write(join(world.worktree, 'settings.xml'), MAVEN_SETTINGS);
  write(join(world.worktree, 'client.py'), AIOHTTP);

  for (const [name, line] of Object.entries(clients(HOST))) {
    const { stdout } = await world.inGuest(`${line} >log 2>&1; ${clients(closed)[name]} 2>&1`);
    t.equal(logins.get(name), VALUE, `${name} gets there with the secret`);
    t.match(stdout, `the sandbox was denied ${closed}:443`, `${name} shows the denial`);
  }
});

t.test('psql reaches an allowed host, and its user hears of one that is not', async (t) => {
  need('psql');
  const world = await makeQuickWorld(t);
  const words = Buffer.from('SFATAL\0C28000\0Mthe database answers\0\0');
  const refusal = Buffer.concat([Buffer.from([69, 0, 0, 0, words.length + 4]), words]);
  const database = createTcpServer((socket) => socket.once('data', () => socket.end(refusal)));
  world.env.HTTPS_PROXY = (await startProxy(t, await listen(t, database))).url;
  const script = ['db.corp.test', 'closed.example.test'].map(
    (host) => `psql -w 'host=${host} sslmode=disable gssencmode=disable' 2>&1`,
  );
  t.match((await world.inGuest(script.join('; '), {}, ['--allow', '*.corp.test'])).stdout, 'the database answers');
  t.match(world.daemon.told(), [/agor-sandbox allow closed.example.test:5432/]);
});
