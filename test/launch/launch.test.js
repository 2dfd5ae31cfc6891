import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { usualOrFull } from '../support/breadth.js';
import { printed, processesMentioning } from '../support/wait.js';
import { BACKENDS, DRIVERS, KEY, list, makeWorld, read, resultOf, write } from '../support/world.js';

for (const backend of usualOrFull(DRIVERS, BACKENDS)) {
  t.test(`${backend}: the agent commits, and nothing is left`, async (t) => {
    const world = await makeWorld(t, { backend });
    const result = await world.inGuest(
      'echo done > work.txt && git add . && git commit -qm "by the agent" && echo out && echo err >&2; exit 7',
    );
    t.equal(result.exitCode, 7, "the exit code is the executor's");
    t.equal(result.stdout, 'out', "stdout holds nothing but the executor's");
    t.match(result.stderr, /^err$/m);
    t.equal(
      world.git(world.repo, 'log', '-1', '--format=%s, %an <%ae>', 'feature'),
      'by the agent, Test Operator <operator@example.test>',
    );
    t.equal(world.git(world.worktree, 'status', '--porcelain'), '', 'the worktree holds no stray file');
    t.same(world.leftovers(), []);
  });

  t.test(`${backend}: the guest sees its branch and the daemon, and no more`, async (t) => {
    const world = await makeWorld(t, { backend });
    const other = world.addWorktree('other');
    let strays = 0;
    const otherPort = await listen(
      t,
      createServer((_, response) => response.end(`${++strays}`)),
    );
    const hidden = [
      join(world.dataHome, 'agor.db'),
      world.keyFile,
      join(other, 'README.md'),
      join(world.repo, 'README.md'),
    ];
    const aliases = { local: ['127.0.0.1'], msb: ['host.microsandbox.internal'], sbx: ['host.docker.internal'] }[
      backend
    ];
    const { stdout } = await world.inGuest(`
      for file in README.md ${hidden.join(' ')}; do cat $file >/dev/null 2>&1 && echo "read $file"; done
      curl -fsS --noproxy '*' ${world.daemon.url}/health; echo
      for host in localhost ${aliases}; do for skip in '*' ''; do curl -fsm 5 --noproxy "$skip" http://$host:${otherPort}; done; done
      touch ${world.executor} 2>/dev/null && echo "changed the executor"; true`);
    t.equal(stdout, 'read README.md\n{"status":"ok"}');
    t.equal(strays, 0, 'another port of the host is closed');
  });

  t.test(`${backend}: output streams while the task runs, and no argv or file holds a secret`, async (t) => {
    const world = await makeWorld(t, { backend });
    const script = 'echo "early $USAI_API_KEY $DEPLOY_TOKEN"; until test -e go; do sleep 0.05; done';
    const payload = world.payload(
      { script },
      { env: { DEPLOY_TOKEN: 'users-own-token', AGOR_USER_ENV_KEYS: 'DEPLOY_TOKEN' } },
    );
    const running = world.launch(payload);
    const early = await printed(running, 'users-own-token');
    t.notMatch(early, KEY, 'the guest has a placeholder');
    for (const secret of [KEY, payload.sessionToken, 'users-own-token']) {
      t.same(
        processesMentioning(secret).filter(({ argv }) => argv.includes(secret)),
        [],
        'not in argv',
      );
      t.notMatch(JSON.stringify(world.leases()), secret, 'not in the lease');
    }
    write(join(world.worktree, 'go'), '');
    t.equal((await running).exitCode, 0);
    const [log] = list(join(world.stateDir, 'logs'));
    t.match(read(join(world.stateDir, 'logs', log)), /early \S+ \[redacted\]/, 'nor in the log');
  });

  t.test(`${backend}: the payload arrives whole, without what describes the host`, async (t) => {
    const world = await makeWorld(t, { backend });
    const kept = { LANG: 'en_US.UTF-8', DAEMON_URL: world.daemon.url, MY_SETTING: 'mine' };
    const ofHost = {
      HOME: '/h',
      PATH: '/p',
      TMPDIR: '/t',
      XDG_DATA_HOME: '/x',
      SSH_AUTH_SOCK: '/s',
      https_proxy: 'http://p',
      NODE_EXTRA_CA_CERTS: '/c',
    };
    const daemonEnv = {
      GITHUB_TOKEN: 'daemons-token',
      AGOR_CLOUD_SECRET: 'cloud',
      AGOR_MASTER_SECRET: 'master',
      USAI_API_KEY: 'daemons-key',
    };
    const prompt = `José says "$(id)" \u2028 ${'x'.repeat(5 * 1024 * 1024)}`;
    const payload = world.payload(
      { prompt, unknown: [1] },
      { env: { ...kept, ...ofHost, ...daemonEnv }, future: { a: null } },
    );
    const { data } = resultOf(
      await world.launch(payload, ['{session_id}'], { env: { ...daemonEnv, SSH_AUTH_SOCK: '/s' } }),
    );
    const { sessionToken } = data.payload;
    t.not(sessionToken, payload.sessionToken);
    t.ok(JSON.stringify(data.payload) === JSON.stringify({ ...payload, sessionToken, env: kept }), 'the rest is kept');
    t.same(data.argv, ['--stdin']);
    t.equal(data.cwd, world.worktree);
    t.notMatch(
      JSON.stringify([data.env, world.acq?.calls().map(({ env }) => env)]),
      /daemons-|cloud|master|SSH_AUTH_SOCK/,
    );
  });

  t.test(`${backend}: the guest probes the daemon only if its way there is not the host's own`, async (t) => {
    const world = await makeWorld(t, { backend });
    t.equal((await world.inGuest('true')).exitCode, 0);
    t.same(world.daemon.sent('GET', '/health'), []);
    t.equal((await world.inGuest('true', {}, ['--daemon-access', 'open'])).exitCode, 0);
    t.equal(world.daemon.sent('GET', '/health').length, backend === 'local' ? 0 : 1);
  });

  t.test(`${backend}: a daemon that is down is exit 6, with the hop`, async (t) => {
    const world = await makeWorld(t, { backend });
    await new Promise((resolve) => world.daemon.server.close(resolve));
    const result = await world.tryGuest('echo ran');
    t.match(result, { exitCode: 6, stderr: /hop that failed is host to daemon.*Start the daemon/ });
    t.equal(result.stdout, '');
    t.same(world.leftovers(), []);
  });
}

for (const backend of ['msb', 'sbx']) {
  t.test(`${backend}: a real run makes the calls that the dry run shows`, async (t) => {
    const world = await makeWorld(t, { backend });
    const payload = world.payload();
    const plan = await world.plan(payload);
    await world.launch(payload);
    const [{ name }] = world.acq.created();
    const calls = world.acq.calls().filter(({ step }) => !['secret has', 'secret ls'].includes(step));
    t.same(
      calls.map(({ argv }) => argv),
      plan.commands.map(([, ...argv]) => argv.map((word) => word.replaceAll(plan.name, name))),
    );
    const steps = {
      msb: ['secret set', 'create', 'exec', 'rm', 'secret rm', 'ls'],
      sbx: ['create', 'exec', 'rm', 'ls'],
    };
    t.same(
      calls.map(({ step }) => step),
      steps[backend],
    );
  });
}

t.test('msb: output that waits for its reader is not cut short by the first connection', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const script = `curl -so /dev/null ${world.daemon.url}/health; head -c 20000000 /dev/zero`;
  const { exitCode, stdout } = await world.inGuest(script);
  t.same([exitCode, stdout.length], [0, 20_000_000]);
});
