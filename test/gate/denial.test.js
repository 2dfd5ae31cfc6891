// No sandbox starts here and nothing is dialled: a cloud's addresses are only text.
import { join } from 'node:path';
import t from 'tap';
import { doctorChecks } from '../support/doctor.js';
import { importSource } from '../support/source.js';
import { makeWorld, write } from '../support/world.js';

const { explainDenial } = await importSource('gate/denial.ts');
const { NetLog } = await importSource('gate/net-log.ts');
const { parseTarget } = await importSource('model/rules.ts');

const METADATA = '169.254.169.254';
const explain = (asked, needed = asked) => explainDenial(parseTarget(asked), parseTarget(needed));

t.test('a denial names the rule that would allow it', async (t) => {
  t.match(explain('example.test:443'), { entry: 'example.test:443', toGuest: /allow example.test:443$/ });
  t.match(explain('example.test:80', '[fe80::1]:80'), { entry: '[fe80::1]:80', toUser: /resolves to fe80::1,/ });
  t.equal(explain('169.254.1.1:80').entry, '169.254.1.1:80');
});

t.test("no denial advises a rule for a cloud's metadata service", async (t) => {
  const spellings = [METADATA, '0xa9fea9fe', `[::ffff:${METADATA}]`, '[FD00:EC2:0::254]', 'Metadata.Google.Internal.'];
  for (const host of spellings) {
    for (const denial of [explain(`${host}:80`), explain('alias.example.test:80', `${host}:80`)]) {
      t.equal(denial.entry, undefined, host);
      for (const text of [denial.toGuest, denial.toUser]) t.match(text, /^(?!.*allow).*credentials.*key of its own/);
    }
  }
  t.equal(explain(`${METADATA}:81`).toUser, explain('a.example.test:82', `${METADATA}:82`).toUser, 'it is said once');
});

t.test('net advises none either, and allow and doctor warn of one', async (t) => {
  const world = await makeWorld(t);
  const log = new NetLog(write(join(world.stateDir, 'logs/1.1.task.log'), ''));
  const denied = { port: 80, verdict: 'denied', rule: null };
  log.add({ ...denied, host: METADATA });
  log.add({ ...denied, host: 'alias.example.test', needs: `${METADATA}:80` });
  t.match((await world.cli(['net'])).stdout, /^(.*credentials; leave it closed\n?){2}$/);

  const warnings = async (...args) => {
    const checks = await doctorChecks(world, 'rules', ['--dry-run', ...args]);
    return checks.map(({ status, observed }) => `${status} ${observed}`);
  };
  t.equal((await world.cli(['allow', 'example.test'])).stderr, '');
  t.same(await warnings(), []);
  t.match(await warnings('--allow', METADATA), [/^warn 169.254.169.254 is allowed/]);
  t.match(await world.cli(['allow', `${METADATA}:80`]), { exitCode: 0, stderr: /warning: .*own credentials/ });
  t.match(await warnings(), [/^warn 169.254.169.254:80 is allowed/]);
  t.match(await world.cli(['allow', `${METADATA}:80`, '--remove']), { exitCode: 0, stderr: /^$/ });
});
