import { createServer } from 'node:http';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { importSource } from '../support/source.js';
import { makeQuickWorld } from '../support/world.js';

t.test("allow origin opens a repository's origin for that repository", async (t) => {
  const world = await makeQuickWorld(t);
  const server = createServer((_, response) => response.end('the origin'));
  const address = `127.0.0.2:${await listen(t, server, '127.0.0.2')}`;
  const allow = (...args) => world.cli(['allow', 'origin', ...args], { cwd: world.worktree });
  t.match(await allow(), { exitCode: 4, stderr: /no repository with an origin/ });
  world.git(world.repo, 'remote', 'add', 'origin', `http://${address}/app.git`);
  t.match(await allow(), { exitCode: 0, stdout: `allowed ${address}  acme/app` });
  t.equal((await world.inGuest(`curl -s ${address}`)).stdout, 'the origin');
  t.match(await allow('--repo', 'acme/app', '--remove'), { exitCode: 0, stdout: `removed ${address}` });
  t.equal((await world.inGuest(`curl -s ${address}; echo $?`)).stdout, '7');
});

t.test("a registry's denial advises its preset", async (t) => {
  const { explainDenial } = await importSource('gate/denial.ts');
  const adviceFor = (host, port) => explainDenial({ host, port }, { host, port }).toGuest.split(' ').at(-1);
  t.equal(adviceFor('files.pythonhosted.org', 443), 'pypi');
  t.equal(adviceFor('files.pythonhosted.org', 8443), 'files.pythonhosted.org:8443');
});
