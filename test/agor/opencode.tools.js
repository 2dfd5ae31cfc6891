import { existsSync, renameSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { build } from 'esbuild';
import { Server } from 'socket.io';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { startUsai } from '../stand-ins/usai.js';
import { installAgents } from '../support/agents.js';
import { until } from '../support/wait.js';
import { KEY, list, makeWorld, PROJECT, resultOf, tokenFor } from '../support/world.js';

/** Gives the daemon stand-in a socket, over the same rows, that admits only the task's token. */
function addSocket(t, { server, rows }) {
  const sockets = new Server(server).use((socket, next) =>
    next(['user-1', 'user-2'].map(tokenFor).includes(socket.handshake.auth.token) ? undefined : new Error('no')),
  );
  sockets.on('connection', (socket) => {
    socket.on('get', (service, id, _, done) => done(null, rows[`/${service}/${id}`]));
    socket.on('patch', (service, id, changes, _, done) => {
      rows[`/${service}/${id}`] = { ...rows[`/${service}/${id}`], ...changes };
      done(null, rows[`/${service}/${id}`]);
    });
  });
  t.teardown(() => sockets.close());
}

t.test('a working day with the real OpenCode', async (t) => {
  const world = await makeWorld(t);
  const { rows } = world.daemon;
  const usai = await startUsai(t, world, KEY);
  addSocket(t, world.daemon);
  installAgents(world, ['opencode']);
  const executor = join(world.root, 'agor', 'executor.mjs');
  const banner = { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" };
  await build({
    entryPoints: [join(PROJECT, 'test/stand-ins/opencode-executor.js')],
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner,
    outfile: executor,
    logLevel: 'error',
  });
  world.configure({ executor });
  let callsToHostServer = 0;
  const serverUrl = `http://localhost:${await listen(
    t,
    createServer((_, response) => response.end(`${++callsToHostServer}`)),
  )}`;

  const upkeep = async (command, script) => resultOf(await world.launch({ command, params: { script } })).data;
  const [repo, cwd] = [join(world.dataHome, 'repos/acme/day'), join(world.dataHome, 'worktrees/acme/day/one')];
  await upkeep('git.clone', `git clone -q ${world.repo} ${repo}`);
  await upkeep('git.branch.add', `git -C ${repo} worktree add -q ${cwd}`);
  rows['/sessions/session-1'] = {};
  const env = { OPENCODE_SERVER_URL: serverUrl, MY_TOKEN: 'saved-by-the-user' };
  const send = (taskId, prompt, user = 'user-1') =>
    world.launch(
      world.payload(
        { tool: 'opencode', sessionId: 'session-1', cwd, taskId, prompt },
        { env, sessionToken: tokenFor(user), resolvedConfig: { opencode: { serverUrl } } },
      ),
    );

  const first = await send(
    'one',
    `RUN: touch made && git add made && git commit -qm sandboxed; cat ${world.dataHome}/agor.db; echo $USAI_API_KEY $MY_TOKEN`,
  );
  t.equal(first.exitCode, 0, 'a prompt runs', { stderr: first.stderr });
  t.equal(world.git(repo, 'log', '-1', '--format=%s', 'one'), 'sandboxed', 'its commit is on the host');
  t.match(
    rows['/tasks/one'].text,
    /agor\.db: No such file.*fake_value_\S+ saved-by-the-user/s,
    "it has the user's variables and a placeholder, but no database",
  );
  t.same([...new Set(usai.requests.map(({ authorization }) => authorization))], [`Bearer ${KEY}`]);

  // Format 1 of the state folder has no ledger, and one database for all of a user's sessions.
  const agents = join(world.stateDir, 'agents');
  const databases = join(agents, list(agents)[0], 'data/opencode');
  for (const name of list(databases))
    renameSync(join(databases, name), join(databases, name.replace(/^session-\w+/, 'opencode')));
  rmSync(join(world.stateDir, 'conversations'), { recursive: true });
  await send('two', 'RECALL');
  t.match(rows['/tasks/two'].text, /EARLIER RUN: touch made/, 'a second prompt remembers the first');
  await send('theirs', 'RUN: echo "[$(ls $XDG_DATA_HOME/.. | grep handover)]" by the second user', 'user-2');
  t.match(rows['/tasks/theirs'].text, '[] by the second user', "no copy of the first user's database stays");
  await send('back', 'RECALL');
  t.match(rows['/tasks/back'].text, /touch made.*by the second user/, 'it goes to a second user and back');
  t.equal(await upkeep('branch.files.list', `git -C ${cwd} ls-files 'ma*'`), 'made\n', 'autocomplete works');

  const third = send('three', `RUN: sh -c 'while :; do date > beat; sleep 0.05; done' ${world.root}`);
  await until('the command runs', () => existsSync(join(cwd, 'beat')));
  process.kill(third.pid, 'SIGTERM');
  t.equal((await third).exitCode, 143);
  t.equal(rows['/tasks/three'].status, 'stopped', 'the executor reported the Stop');
  t.same(world.leftovers(), [], 'and the shell command is gone');

  await world.cli(['gc', '--forget', cwd]);
  t.match(await send('four', 'RECALL'), {
    exitCode: 6,
    stderr: /conversation ses_\w+ is not in this branch's agent folder/,
  });
  t.match(world.daemon.sent('PATCH', '/tasks/four')[0].body, /Start a new session/);
  t.equal(callsToHostServer, 0, 'the server on the host was never used');
});
