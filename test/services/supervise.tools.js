import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { printed } from '../support/wait.js';
import { makeWorld, write } from '../support/world.js';
import { answers, CALL, listEcho, need, writePolicy } from './support.js';

async function worldWith(t, entry, backend = 'local') {
  const world = await makeWorld(t, { backend });
  world.configure({ services: listEcho(world, entry), policy: writePolicy(world, { echo: { access: 'full' } }) });
  return world;
}

t.test('a server that asks for its token on argv gets it there', async (t) => {
  const world = await worldWith(t, { token: 'argv' });
  const [{ body }] = answers(await world.inGuest(`${CALL}call GET $ECHO_URL/`));
  t.same(body.argv, ['--port', `${body.port}`, '--token', body.env.API_TOKEN]);
});

t.test("a service has its own variables, the builder's name on its port, and time to finish", async (t) => {
  const slow = `trap 'sleep 2; touch finished; exit' TERM; python3 'echo server.py' "$@" & wait`;
  const world = await worldWith(t, { command: ['sh', '-c', slow, 'sh'], env: { COLOUR: 'red', SIZE: 3 } });
  const [{ body }] = answers(await world.inGuest(`${CALL}call GET $ECHO_URL/`));
  t.has(body.env, { COLOUR: 'red', SIZE: '3' });
  t.ok(existsSync(join(world.root, 'services', 'finished')));

  listEcho(world, { port: 9090 });
  t.match((await world.inGuest('echo $BUILDER_URL $PROVISIONER_URL')).stdout, /^http:\S+\/echo$/);
});

for (const signal of ['SIGTERM', 'SIGKILL']) {
  t.test(`${signal} ends a service that ignores SIGTERM, and its child`, async (t) => {
    const world = await worldWith(t, { command: [need('python3'), 'echo server.py', '--stubborn'] });
    const running = world.inGuest('echo ready; sleep 601');
    await printed(running, 'ready');
    for (const running of ['--stubborn', 'sleep 600']) t.match(world.leftovers().join('\n'), running);
    running.kill(signal);
    t.notMatch((await running).stderr, 'died');
    t.same(signal === 'SIGKILL' ? await world.untilClean() : world.leftovers(), []);
  });
}

t.test('a service that does not come up stops the launch before any sandbox is made', async (t) => {
  const world = await worldWith(t, {}, 'msb');
  const taken = await listen(
    t,
    createServer((_, response) => response.end('healthy')),
  );
  const cases = [
    [{ command: "sh -c 'echo no database >&2; exit 4'" }, 6, /"broken" exited with code 4 .*no database/],
    [{ command: "sh -c 'echo --token is required >&2; exit 2'" }, 6, /add "token": "argv"/],
    [{ port: taken }, 6, /"broken" cannot have port \d+ \(EADDRINUSE\)/],
    [{ command: 'no-such-program' }, 3, /"no-such-program", which is not an executable/],
    [{ command: "sh -c 'sleep 600'" }, 6, /"broken" was not healthy after 15s/],
  ];
  for (const [entry, exitCode, stderr] of cases) {
    listEcho(world, {}, { name: 'broken', ...entry });
    t.match(await world.tryGuest('echo ran'), { exitCode, stderr });
    t.same(world.leftovers(), []);
  }
  const noEngine = ['--service', 'builder', '--build-engine', 'docker', '--build-isolation', 'chroot'];
  listEcho(world);
  t.match(await world.tryGuest('true', {}, noEngine), { exitCode: 3, stderr: /no engine that works.*apt-get install/ });
  t.same(world.acq.created(), []);
});

t.test('a dry run shows the services, and starts and writes nothing', async (t) => {
  const world = await worldWith(t, { command: "sh -c 'touch started'" }, 'msb');
  const plan = await world.plan(undefined, ['--service', 'provisioner']);
  t.match(
    plan.mounts.find(({ path }) => path.endsWith('/repos')),
    { readOnly: false },
  );
  t.match(Object.values(plan.files).join(), /\$ECHO_URL\n\n- `GET \/\*\*`/);
  t.notOk(existsSync(world.stateDir) || existsSync(join(world.root, 'services', 'started')));
});

t.test('what the services obey or keep secret may not lie in the workspace', async (t) => {
  const world = await worldWith(t, {});
  const inside = (name, text) => write(join(world.worktree, name), text);
  const script = [{ name: 'echo', command: ['sh', inside('serve.sh', '')] }];
  const cases = [
    [['--policy', inside('policy.yaml', 'version: 1')], /expose the policy/],
    [['--services', inside('services.json', '[{"name": "a", "command": "sh"}]')], /expose the services file/],
    [['--services', write(join(world.root, 'other.json'), JSON.stringify(script))], /a program of service "echo"/],
    [['--service', 'provisioner', '--git-token-file', inside('token', 'secret')], /expose the git token file/],
  ];
  for (const [args, stderr] of cases) t.match(await world.tryGuest('true', {}, args), { exitCode: 5, stderr });
});

t.test('a mistake in the services file or a setting is named', async (t) => {
  const world = await makeWorld(t);
  const file = (text) => ['--services', write(join(world.root, 'services.yaml'), text)];
  const cases = [
    [() => file('- name: a\n  comand: sh'), /line 2: \[0\] has the unknown key "comand"/],
    [() => file('- name: a\n  command: sh "x'), /command must be .* closed quotes/],
    [() => file('- {name: a b, command: sh}'), /name must be a letter/],
    [() => file('- {name: a, command: sh, port: 70000}'), /port must be a port/],
    [() => file('[{name: a-b, command: sh}, {name: A_B, command: sh}]'), /A_B_URL, which is taken/],
    [() => file('- {name: daemon, command: sh}'), /DAEMON_URL, which is taken/],
    [() => file('- {name: a, command: sh, env: {a b: c}}'), /env must map names/],
    [() => file('name: a'), /the file must be a list/],
    [() => ['--services', 'missing.json'], /missing.json does not exist/],
    [() => ['--service', 'buidler'], /one of builder, provisioner/],
    [() => ['--git-host', 'http://git.example.test'], /an https URL/],
    [() => ['--allow-registry', 'https://registry.example.test'], /no scheme/],
  ];
  for (const [args, stderr] of cases) {
    t.match(await world.launch(world.payload(), ['--dry-run', ...args()]), { exitCode: 2, stderr });
  }
});
