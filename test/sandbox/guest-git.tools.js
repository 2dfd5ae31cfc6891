import { spawn } from 'node:child_process';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { doctorChecks } from '../support/doctor.js';
import { DRIVERS, makeQuickWorld, read, write } from '../support/world.js';

const TOKEN = 'the-users-github-token';

/** Git's own HTTP server, which lets only the token in. */
function gitServer(world) {
  return createServer(async (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa(`x-access-token:${TOKEN}`)}`) {
      response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
      return;
    }
    const [PATH_INFO, QUERY_STRING = ''] = request.url.split('?');
    const cgi = {
      PATH_INFO,
      QUERY_STRING,
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers['content-type'] ?? '',
      REMOTE_USER: 'user',
    };
    const backend = spawn('git', ['http-backend'], {
      env: { ...world.env, ...cgi, GIT_PROJECT_ROOT: world.root, GIT_HTTP_EXPORT_ALL: '1' },
    });
    request.pipe(backend.stdin).on('error', () => {});
    const output = await buffer(backend.stdout);
    const end = output.indexOf('\r\n\r\n');
    response
      .writeHead(
        200,
        output
          .toString('latin1', 0, end)
          .split('\r\n')
          .flatMap((line) => line.split(': ')),
      )
      .end(output.subarray(end + 4));
  });
}

for (const backend of DRIVERS) {
  t.test(`${backend}: with --allow origin and the user's token, ordinary git work succeeds`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const origin = join(world.root, 'origin.git');
    world.git(world.root, 'clone', '-q', '--bare', world.repo, origin);
    world.git(
      world.repo,
      'remote',
      'add',
      'origin',
      `http://127.0.0.1:${await listen(t, gitServer(world))}/origin.git`,
    );
    write(join(world.worktree, 'package.json'), '{"scripts":{"prepare":"git config core.hooksPath .husky/_"}}');
    const script = `set -e; export no_proxy=127.0.0.1; git fetch -q; git commit -q --allow-empty -m pushed; git branch -m renamed; git push -qu origin renamed
      git remote add upstream https://git.example.test/app.git; git checkout -qb x origin/main; git gc -q; npm install --offline --silent; git config core.hooksPath`;
    const payload = world.payload({ script }, { env: { GITHUB_TOKEN: TOKEN, AGOR_USER_ENV_KEYS: 'GITHUB_TOKEN' } });

    t.not((await world.launch(payload)).exitCode, 0, 'the origin is closed by default');
    t.match(await world.launch(payload, ['--allow', 'origin']), { exitCode: 0, stdout: '.husky/_' });
    t.equal(world.git(origin, 'log', '-1', '--format=%s', 'renamed'), 'pushed');
    t.same(
      ['renamed', 'x'].map((name) => world.git(world.repo, 'rev-parse', '--abbrev-ref', `${name}@{upstream}`)),
      ['origin/renamed', 'origin/main'],
    );
    t.equal(world.git(world.repo, 'remote'), 'origin\nupstream');
    t.notMatch(read(join(world.gitDir, 'config')), new RegExp(`husky|${TOKEN}`));
  });
}

t.test('an SSH origin is reached by HTTPS, and the token is offered to no other host', async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: 'origin' } });
  world.git(world.repo, 'remote', 'add', 'origin', 'git@git.example.test:acme/app.git');
  t.ok((await world.plan()).allow.includes('git.example.test:443'));
  const ask = (host) => `printf 'protocol=https\\nhost=${host}\\n' | git credential fill 2>/dev/null | grep password;`;
  const script = `git remote get-url origin; ${ask('git.example.test')} ${ask('other.example.test')}`;
  const { stdout } = await world.launch(world.payload({ script }, { env: { GITHUB_TOKEN: TOKEN } }));
  t.match(stdout, /^https:\/\/git.example.test\/acme\/app.git\npassword=fake_value_\w+$/);
});

t.test("an origin is followed through the user's abbreviations and SSH aliases, but a real name stays", async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: 'origin' } });
  const hostNames = {
    work: 'git.example.test',
    'git.example.test-work': 'git.example.test',
    'work.github.com': 'ssh.github.com',
    'git.example.test': 'bastion.example.test',
    lab: '192.0.2.7',
  };
  const hosts = Object.entries(hostNames).map(([name, hostName]) => `Host ${name}\n  HostName ${hostName}\n`);
  write(join(world.home, '.ssh/config'), hosts.join(''));
  for (const [base, short] of [
    ['git@other.example.test:', 'a'],
    ['git@work:acme/', 'ac:'],
    ['https://chosen-by-a-task.example.test/', 'git@git.example.test:acme/'],
    ['https://me:host-only@web.example.test/acme/', 'web:'],
  ])
    world.git(world.home, 'config', '--global', `url.${base}.insteadOf`, short);
  for (const [url, host] of [
    ['git@work:acme/app.git', 'git.example.test'],
    ['ssh://git@git.example.test-work/acme/app.git', 'git.example.test'],
    ['git@work.github.com:acme/app.git', 'github.com'],
    ['ssh://git@altssh.gitlab.com:443/acme/app.git', 'gitlab.com'],
    ['git@git.example.test:acme/app.git', 'git.example.test'],
    ['git@lab:acme/app.git', 'lab'],
    ['ac:app.git', 'git.example.test'],
    ['web:app.git', 'web.example.test'],
  ]) {
    world.git(world.repo, 'config', 'remote.origin.url', url);
    const { stdout } = await world.inGuest('git remote get-url origin; git config --list | grep -c host-only');
    t.equal(stdout, `https://${host}/acme/app.git\n0`, url);
    t.ok((await world.plan()).allow.includes(`${host}:443`), `${host} is open`);
  }
});

t.test("a submodule and a URL for pushing reach the origin's host, though they name it by SSH", async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: 'origin' } });
  const [origin, library] = ['origin.git', 'library.git'].map((name) => join(world.root, name));
  for (const bare of [origin, library]) world.git(world.root, 'clone', '-q', '--bare', world.repo, bare);
  const port = await listen(t, gitServer(world));
  world.git(world.repo, 'remote', 'add', 'origin', `http://127.0.0.1:${port}/origin.git`);
  world.git(world.repo, 'remote', 'set-url', '--push', 'origin', 'ssh://git@127.0.0.1/origin.git');
  const script = `set -e; export no_proxy=127.0.0.1; git submodule -q add git@127.0.0.1:library.git library
    git commit -qm 'Add the library'; git push -q origin feature; cat library/README.md`;
  const payload = world.payload({ script }, { env: { GITHUB_TOKEN: TOKEN, AGOR_USER_ENV_KEYS: 'GITHUB_TOKEN' } });
  t.match(await world.launch(payload), { exitCode: 0, stdout: 'hello' });
  t.match(world.git(origin, 'show', 'feature:.gitmodules'), 'url = git@127.0.0.1:library.git');
});

t.test("a login in the repository's own config is pointed out, and not repeated", async (t) => {
  const world = await makeQuickWorld(t);
  for (const [key, value, isLogin] of [
    ['remote.origin.url', 'https://me:hunter2@git.example.test/app.git', true],
    ['remote.origin.url', `https://${'hunter2'.repeat(5)}@git.example.test/app.git`, true],
    ['http.https://git.example.test/.extraheader', 'AUTHORIZATION: basic hunter2', true],
    ['remote.origin.url', 'https://me@git.example.test:8443/app.git', false],
  ]) {
    world.git(world.repo, 'config', key, value);
    const { stderr } = await world.inGuest('true');
    t.same([stderr.includes('holds a password or a token'), stderr.includes('hunter2')], [isLogin, false], value);
    world.git(world.repo, 'config', '--unset', key);
  }
});

t.test("commits carry the repository's identity, and succeed on a host that has none", async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  const author = async () =>
    (await world.inGuest('git commit -q --allow-empty -m x && git log -1 --format=%an')).stdout;
  rmSync(join(world.home, '.gitconfig'));
  t.equal(await author(), 'Agor agent');
  world.git(world.repo, 'config', 'user.name', "O'Brien $(id)");
  world.git(world.repo, 'config', 'commit.gpgsign', 'true');
  t.equal(await author(), "O'Brien $(id)");
});

t.test("the user's hooks for every repository run once their folder is mounted, as doctor advises", async (t) => {
  const world = await makeQuickWorld(t);
  write(join(world.home, 'my hooks/commit-msg'), '#!/bin/sh\necho Hooked >> "$1"\n', 0o755);
  world.git(world.home, 'config', '--global', 'core.hooksPath', '~/my hooks');
  const commit = async () =>
    (await world.inGuest('git commit -q --allow-empty -m Work; git log -1 --format=%s')).stdout;
  const advice = async () => (await doctorChecks(world, 'git hooks'))[0]?.fix;
  t.equal(await commit(), 'Work');
  t.match(await advice(), `--mount '${world.home}/my hooks':ro`);
  world.configure({ mount: ['~/my hooks:ro'] });
  t.same([await commit(), await advice()], ['Work Hooked', undefined]);

  write(join(world.worktree, 'checks/commit-msg'), '#!/bin/sh\necho Nearby >> "$1"\n', 0o755);
  world.git(world.home, 'config', '--global', 'core.hooksPath', 'checks');
  t.equal(await commit(), 'Work Nearby');

  world.git(world.home, 'config', '--global', 'hook.scan.command', 'scan-for-keys');
  t.match(await advice(), "the repository's own config", 'a hook that a global setting names is pointed out');
});
