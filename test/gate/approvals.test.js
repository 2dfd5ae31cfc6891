import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import t from 'tap';
import { importSource } from '../support/source.js';

const { Approvals } = await importSource('gate/approvals.ts');

/** The questions that these targets raise, where each is answered with no. */
async function questions(t, ask, targets) {
  const stateDir = mkdtempSync(join(tmpdir(), 'agor-test-'));
  t.teardown(() => rmSync(stateDir, { recursive: true }));
  const asked = [];
  const approver = async (hosts) => asked.push(hosts.join(' ')) && 'no';
  const approvals = new Approvals({ ask, stateDir, repos: [], quiet: ['own.example.test'], approver, say: t.fail });
  await Promise.all(
    targets.map((target) => approvals.ask({ host: target.replace(/:\d+$/, ''), port: Number(/\d+$/.exec(target)) })),
  );
  return asked;
}

t.test("* covers public names, and no address, bare name or tool's own call", async (t) => {
  const others = [
    '10.0.0.1:443',
    '[::1]:80',
    'localhost:80',
    'intranet:80',
    'host.docker.internal:80',
    'own.example.test:443',
  ];
  t.strictSame(await questions(t, ['*'], [...others, 'a.example.test:443']), ['a.example.test']);
  t.strictSame(await questions(t, ['*', 'own.example.test'], others), ['own.example.test']);
});

t.test('one question covers a host at every port, unless the pattern names one', async (t) => {
  const targets = ['a.example.test:443', 'a.example.test:80', 'b.other.test:443'];
  t.strictSame(await questions(t, ['*.example.test'], targets), ['a.example.test']);
  t.strictSame(await questions(t, ['*.example.test:80'], targets), ['a.example.test:80']);
});

t.test("one question covers a registry's hosts, as far as the patterns do", async (t) => {
  const targets = ['pypi.org:443', 'files.pythonhosted.org:443'];
  t.strictSame(await questions(t, ['*'], targets), ['pypi.org files.pythonhosted.org']);
  t.strictSame(await questions(t, ['pypi.org'], targets), ['pypi.org']);
});

t.test('a job asks twenty questions at most', async (t) => {
  const targets = Array.from({ length: 50 }, (_, index) => `h${index}.example.test:443`);
  t.equal((await questions(t, ['*'], targets)).length, 20);
});
