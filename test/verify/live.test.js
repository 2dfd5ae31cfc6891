import { existsSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { startUsai } from '../stand-ins/usai.js';
import { KEY, list, makeWorld, write } from '../support/world.js';

/** The routes of Agor that `verify --agor` uses. Its agent runs the prompt's RUN line, through the real launcher. */
async function startAgor(t, world) {
  const state = { task: { status: 'running' } };
  const routes = {
    'GET /health': () => ({}),
    'POST /repos/clone': ({ url, slug }) => {
      Object.assign(state, {
        repo: join(world.dataHome, 'repos', slug),
        branches: join(world.dataHome, 'worktrees', slug),
      });
      world.git(world.root, 'clone', '-q', url, state.repo);
      return { repo_id: 'r' };
    },
    'GET /repos/r': () => ({ clone_status: 'ready' }),
    'GET /boards': () => ({ data: [{ board_id: 'board' }] }),
    'POST /repos/r/branches': ({ name }) => {
      state.path = world.addWorktree(name, join(state.branches, name), state.repo);
      return { branch_id: 'b' };
    },
    'GET /branches/b': () => ({ filesystem_status: 'ready', path: state.path }),
    'POST /sessions': ({ agentic_tool }) => {
      state.tool = agentic_tool;
      return { session_id: 's' };
    },
    'POST /sessions/s/prompt': ({ prompt }) => {
      const params = {
        taskId: 't',
        tool: state.tool === 'opencode' ? undefined : state.tool,
        cwd: state.path,
        script: /RUN: (.*)/.exec(prompt)[1],
      };
      world.launch(world.payload(params, { daemonUrl: state.url })).then(({ exitCode, stderr }) => {
        state.task = exitCode === 0 ? { status: 'completed' } : { status: 'failed', error_message: stderr };
      });
      return { taskId: 't' };
    },
    'GET /tasks/t': () => state.task,
    'GET /messages': () => ({
      data: state.task.status === 'completed' ? [{ role: 'assistant', type: 'assistant' }] : [],
    }),
    'DELETE /repos/r': () => {
      for (const folder of [state.repo, state.path]) rmSync(folder, { recursive: true });
      return {};
    },
  };
  const server = createServer(async (request, response) => {
    const body = JSON.parse((await text(request)) || '{}');
    const route = `${request.method} ${request.url.split('?')[0]}`;
    const isKnown = request.headers.authorization === 'Bearer logged-in' || route === 'GET /health';
    if (route === 'POST /authentication' && body.password === 'p: a#ss') response.end('{"accessToken":"logged-in"}');
    else if (isKnown && routes[route]) response.end(JSON.stringify(routes[route](body)));
    else response.writeHead(401).end('{"message":"Invalid login"}');
  });
  state.url = `http://localhost:${await listen(t, server)}`;
  return state;
}

async function verify(world, agor, args, env) {
  const { exitCode, stdout } = await world.cli(['verify', '--json', '--agor', agor.url, ...args], { env });
  const { stages } = JSON.parse(stdout);
  return { exitCode, stages, statuses: stages.map(({ status }) => status).join(' ') };
}

t.test('verify --agor passes in a scratch branch, which it removes', async (t) => {
  const world = await makeWorld(t);
  await startUsai(t, world, KEY);
  const agor = await startAgor(t, world);
  const credentials = write(
    join(world.home, 'login'),
    '\uFEFFemail: admin@example.test  # work\r\npassword: "p: a#ss"\r\n',
  );
  const result = await verify(world, agor, ['--credentials', credentials]);
  t.has(result, { exitCode: 0, statuses: 'PASS PASS PASS PASS PASS PASS' }, 'all pass', result.stages);
  t.same([agor.repo, agor.branches].filter(existsSync), []);
  t.same(await world.untilClean(), []);
});

t.test('on new Agor it passes with a tool that Agor allows, and needs no USAi', async (t) => {
  const world = await makeWorld(t);
  write(join(world.dataHome, 'config.yaml'), 'daemon:\n  deployment_id: x\n');
  const agor = await startAgor(t, world);
  const result = await verify(world, agor, [], { AGOR_TOKEN: 'logged-in' });
  t.has(result, { exitCode: 0, statuses: 'PASS PASS PASS PASS PASS PASS' }, 'all pass', result.stages);
  t.match([agor.tool, result.stages[4].observed], ['claude-code', /has no USAI_API_KEY/]);
});

t.test('a task that fails is a FAIL with its reason, and the branch still goes', async (t) => {
  const world = await makeWorld(t, { settings: { mount: '/no/such/folder' } });
  const agor = await startAgor(t, world);
  const result = await verify(world, agor, [], { AGOR_EMAIL: 'admin@example.test', AGOR_PASSWORD: 'p: a#ss' });
  t.match(result, {
    exitCode: 1,
    statuses: /^PASS FAIL BLOCKED/,
    stages: { 1: { observed: /\/no\/such\/folder does not exist/ } },
  });
  t.same(list(dirname(agor.repo)), []);
});

t.test('a credentials file has limits, and an error does not quote it', async (t) => {
  const world = await makeWorld(t);
  const agor = await startAgor(t, world);
  const refusal = async (file) => (await world.cli(['verify', '--agor', agor.url, '--credentials', file])).stderr;
  t.match(await refusal('/dev/zero'), /larger than the limit of 16 KiB/);
  t.match(
    await refusal(write(join(world.home, 'login'), 'email: a\npassword: *hunter2')),
    /login is not valid YAML\. /,
  );
});

t.test('missing or wrong credentials are BLOCKED', async (t) => {
  const world = await makeWorld(t);
  const agor = await startAgor(t, world);
  t.match(await verify(world, agor, []), { exitCode: 3, stages: [{ status: 'BLOCKED', observed: /Set AGOR_EMAIL/ }] });
  t.match(await verify(world, agor, [], { AGOR_EMAIL: 'a', AGOR_PASSWORD: 'wrong' }), {
    exitCode: 3,
    stages: [{ observed: /401: Invalid login/ }],
  });
});
