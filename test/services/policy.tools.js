import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { importSource } from '../support/source.js';
import { makeWorld, write } from '../support/world.js';
import { listEcho, writePolicy } from './support.js';

const { decide } = await importSource('services/policy/decide.ts');
const { policyFor } = await importSource('services/policy/policy.ts');

const POLICY = `
version: 1
filesystem_policy: { include_workdir: true }
network_policies:
  notes:
    binaries: [{ path: /usr/bin/curl }]
    endpoints:
      - host: host.openshell.internal
        port: 7000
        protocol: rest
        enforcement: audit
        tls: skip
        rules:
          - allow: { method: get, path: /repos/** }
          - allow: { method: "*", path: "/one/*/v?/[0-9]" }
          - allow: { method: PUT, path: /part**s }
          - allow: { method: GET, path: /search, query: { tag: { any: [a*, b] }, page: 1 } }
        deny_rules:
          - { method: GET, path: "/repos/{secret,café}" }
          - { method: "*", path: /repos/**, query: { force: "true" } }
      - { host: api.example.test, port: 443, protocol: rest, access: full }
  anything:
    endpoints:
      - { host: localhost, ports: [9090], access: read-write }
      - { host: localhost, port: 9091, access: read-only, path: /repo/*, allow_encoded_slash: true }
      - { host: localhost, port: 9091, deny_rules: [{ method: GET, path: /repo/a/closed }] }
  bare:
    endpoints: [{ host: localhost, port: 7001 }]
`;

const DECISIONS = `\
allow notes GET /repos/a/b
allow notes head /repos/a
deny notes GET /repos
deny notes GET /Repos/a
deny notes POST /repos/a
allow notes DELETE /one/x/v1/7
deny notes DELETE /one/x/y/v1/7
deny notes DELETE /one/x/v1/a
allow notes PUT /particles
deny notes PUT /part/icles
allow notes GET /search?tag=ab&tag=b&page=1
deny notes GET /search?tag=ab&tag=c&page=1
deny notes GET /search?tag=ab
deny notes GET /repos/a?force=no&force=true
deny notes GET /repos/secret
deny notes HEAD /repos/secret/
deny notes GET /repos//x/../%73ecret;a=b
deny notes GET /repos/caf%c3%a9
deny notes GET /repos/é
deny notes GET /repos/a%2Fb
deny notes GET /repos/a#b
deny notes GET /repos/%zz
deny notes GET /../repos/a
allow builder PATCH /anything
deny builder DELETE /anything
allow provisioner GET /repo/status/a%2Fb
deny provisioner GET /repo/a%2Fclosed
deny provisioner GET /repo/..%2Fother
deny provisioner GET /other
deny provisioner POST /repo/provision
deny bare GET /
allow bare GET /tools.json
deny bare POST /tools.json
allow bare GET /healthz
deny unnamed GET /`.split('\n');

const world = await makeWorld(t);
const file = write(join(world.root, 'notes.yaml'), POLICY);
const check = (...words) => world.cli(['policy', 'check', ...words]);

function checkDecisions(t, policyFile, lines) {
  for (const line of lines) {
    const [verdict, name, method, path] = line.split(' ');
    const { policy } = policyFor(policyFile, [{ name }]);
    t.equal(decide(policy(name), method, path).allowed, verdict === 'allow', line);
  }
}

t.test("decisions follow OpenShell's rules", async (t) => checkDecisions(t, file, DECISIONS));

t.test('a deny rule that ends in a slash also denies the path without it', async (t) => {
  const denials = ['/push/', '/jobs/*/cancel/', '/{tags/,names/}', '/images/**'].map((path) => ({ method: '*', path }));
  checkDecisions(t, writePolicy(world, { notes: { access: 'full', deny_rules: denials } }), [
    'deny notes POST /push',
    'deny notes POST /push/',
    'deny notes POST /jobs/7/cancel',
    'deny notes GET /tags',
    'allow notes POST /pushed',
    'allow notes POST /push/more',
    'allow notes GET /images',
  ]);
});

t.test('an allow rule that ends in a slash allows only that spelling', async (t) => {
  const rules = [{ allow: { method: 'POST', path: '/push/' } }];
  checkDecisions(t, writePolicy(world, { notes: { rules } }), ['allow notes POST /push/', 'deny notes POST /push']);
});

t.test('a glob with five stars is decided against a query of 15 KB', async (t) => {
  const rules = [{ allow: { method: 'GET', path: '/search', query: { q: '*a*a*a*a*b' } } }];
  const stars = writePolicy(world, { notes: { rules } });
  const search = (text) => check(stars, 'notes', 'GET', `/search?q=${text}`);
  t.match(await search('a'.repeat(15_000)), { exitCode: 1, stdout: /^denied: .* with this query/ });
  t.match(await search(`${'a'.repeat(15_000)}b`), { exitCode: 0, stdout: /^allowed: / });
});

t.test('check exits 0 for what is allowed, and 1 for what is denied', async (t) => {
  t.match(await check(file, 'notes', 'head', '/repos/a'), { exitCode: 0, stdout: /^allowed: / });
  t.match(await check(file, 'unnamed', 'GET', '/'), { exitCode: 1, stdout: /^denied: / });
});

t.test('check names the rule, and what is not enforced', async (t) => {
  const { stdout, stderr } = await check(file, 'notes', 'GET', '/repos/./secret');
  t.equal(stdout, 'denied: notes.endpoints[0].deny_rules[0] (GET /repos/{secret,café}) denies GET /repos/secret');
  t.match(stderr, /not enforced: filesystem_policy, binaries, tls\./);
  t.match(stderr, /use --allow for api.example.test/);
  t.match(stderr, /asks for audit, but is enforced/);
  t.same(JSON.parse((await check('restricted', 'builder', 'POST', '//build', '--json')).stdout), {
    allowed: true,
    reason: 'builder.endpoints[0].rules[1] (POST /build) allows POST /build',
    rule: 'builder.endpoints[0].rules[1]',
    path: '/build',
  });
  t.match(await check('full-access', 'builder', 'POST', '/push'), { exitCode: 0, stderr: /^$/ });
  t.match(await check('restricted', 'builder', 'POST'), { exitCode: 2, stderr: /FILE SERVICE METHOD PATH/ });
});

t.test('a policy saved on Windows reads the same', async (t) => {
  const saved = write(
    join(world.root, 'windows.yaml'),
    Buffer.from(`\uFEFF${POLICY.replaceAll('\n', '\r\n')}`, 'utf16le'),
  );
  t.match(await check(saved, 'notes', 'GET', '/repos/caf%C3%A9'), { exitCode: 1, stdout: /deny_rules\[0\]/ });
});

t.test('a mistake in a policy is exit 2, with its line', async (t) => {
  const endpoint = (text) => `version: 1\nnetwork_policies:\n  a:\n    endpoints:\n      - ${text}\n`;
  const cases = [
    ['', /is empty/],
    ['version: 2', /line 1: version must be 1/],
    [endpoint('deny_rule: []'), /line 5: network_policies.a.endpoints\[0\] has the unknown key "deny_rule"/],
    [endpoint('access: Full'), /must be read-only or read-write or full, not "Full"/],
    ['version:\u00A01\nnetwork_policies: {}', /no-break spaces/],
    [endpoint('rules: []'), /rules must not be empty/],
    [endpoint('{ access: full, rules: [allow: { method: GET, path: / }] }'), /not both/],
    [endpoint('deny_rules: [{ method: GET, path: push }]'), /must start with \//],
    [endpoint('deny_rules: [{ method: GET, path: //push }]'), /must be a plain path/],
    [endpoint('deny_rules: [{ method: GET, path: "/jobs/{id}" }]'), /write \* for a part that varies/],
    [endpoint('deny_rules: [{ method: "GET, PUT", path: / }]'), /must be one HTTP method/],
    [endpoint('deny_rules: [{ method: *, path: / }]'), /starts with \* in quotes/],
  ];
  for (const [text, stderr] of cases) {
    t.match(await check(write(join(world.root, 'bad.yaml'), text), 'a', 'GET', '/'), { exitCode: 2, stderr });
  }
});

t.test('export writes an enforcing policy that decides as its source does', async (t) => {
  const args = ['policy', 'export', '--policy', file, '--service', 'provisioner', '--services'];
  const { stdout } = await world.cli([...args, listEcho(world, { name: 'notes', port: 7000 })]);
  const { notes, provisioner } = parse(stdout).network_policies;
  t.match(notes.endpoints, [{ host: 'host.openshell.internal', port: 7000, protocol: 'rest', enforcement: 'enforce' }]);
  t.ok(provisioner.endpoints[0].rules.some(({ allow }) => allow.path === '/healthz'));
  t.same(provisioner.binaries, [{ path: '/usr/bin/curl' }]);
  const exported = write(join(world.root, 'exported.yaml'), stdout);
  const exportedLines = DECISIONS.filter((line) => /provisioner|search|secret/.test(line));
  checkDecisions(t, exported, exportedLines);
  t.match(await world.cli([...args, listEcho(world)]), { exitCode: 2, stderr: /"echo" has no port/ });
});

t.test("export keeps what only OpenShell acts on, and a query's glob still crosses dots", async (t) => {
  const sections = { filesystem_policy: { read_only: ['/usr'] }, process: { run_as_user: 'sandbox' } };
  const model = {
    endpoints: [{ host: 'model.example.test', port: 443, tls: 'skip' }],
    binaries: [{ path: '**/node' }],
  };
  const rules = [{ allow: { method: 'GET', path: '/images', query: { tag: 'app*', v: { any: ['1?2', '{a*,b}'] } } } }];
  const builder = { endpoints: [{ rules }], binaries: [{ path: '/usr/bin/python3' }] };
  const source = write(
    join(world.root, 'whole.yaml'),
    JSON.stringify({ version: 1, ...sections, network_policies: { model, builder } }),
  );
  const exported = parse((await world.cli(['policy', 'export', '--policy', source, '--service', 'builder'])).stdout);
  t.has(exported, { ...sections, network_policies: { model, builder: { binaries: builder.binaries } } });
  const { allow } = exported.network_policies.builder.endpoints[0].rules.at(-1);
  t.same(allow.query, { tag: 'app**', v: { any: ['1{?,.}2', '{a**,b}'] } });
});
