// Stands in for NVIDIA's openshell: `sandbox create`, `exec`, `list` and `delete`. A jail takes the container's place.
// Its folder is the first argument. There gateway.json has the driver's settings and the version: "0.0" follows the
// source at 2f7fb65, and "0.1" the docs of that release.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { parse } from 'yaml';
import { endpointsOf, HOST_ADDRESS, startProxy } from './proxy.js';

const [store, noun, verb, ...args] = process.argv.slice(2);
const [text, flag, list] = [{ type: 'string' }, { type: 'boolean' }, { type: 'string', multiple: true }];
const RESERVED = ['/opt/openshell', '/etc/openshell', '/run/openshell'];
const MOST_STDIN = 4 * 1024 * 1024;
const gateway = JSON.parse(readFileSync(join(store, 'gateway.json'), 'utf8'));
const isOld = gateway.version === '0.0';
const PAGE_FLAG = isOld ? 'limit' : 'page-size';

const folderOf = (name) => join(store, 'sandboxes', name);
const load = (name) => existsSync(folderOf(name)) && JSON.parse(readFileSync(join(folderOf(name), 'state'), 'utf8'));
const save = (name, sandbox) => writeFileSync(join(folderOf(name), 'state'), JSON.stringify(sandbox));

function check(isRight, message) {
  if (!isRight) throw new Error(message);
}

const VERBS = {
  create: {
    options: {
      name: text,
      from: text,
      policy: text,
      label: list,
      cpu: text,
      memory: text,
      'driver-config-json': text,
      detach: flag,
      'no-tty': flag,
      'no-auto-providers': flag,
    },
    run({ name, policy: file, label = [], memory = '1Gi', detach, 'driver-config-json': config }) {
      const [policy, { mounts }] = [parse(readFileSync(file, 'utf8')), JSON.parse(config).docker];
      check(name.length <= 19 && !load(name), 'name is too long, or is taken');
      check(detach, 'without --detach this would attach to the main process');
      check(/^[\d.]+[KMGT]i?$/.test(memory), 'invalid --memory value');
      check(![policy.process.run_as_user, policy.process.run_as_group].includes('0'), 'root is not allowed');
      check(isOld || gateway.allow_driver_config, 'the gateway takes no driver config');
      check(gateway.enable_bind_mounts, 'docker bind mounts require enable_bind_mounts = true');
      check(isOld || gateway.resource_admission?.enabled === false, 'resource admission refuses a bind mount');
      for (const { type, source, target } of mounts) {
        check(type === 'bind' && existsSync(source), `bind source ${source} does not exist`);
        check(!RESERVED.some((path) => `${path}/`.startsWith(`${target}/`)), 'mount target is reserved');
      }
      mkdirSync(join(folderOf(name), 'tmp'), { recursive: true });
      writeFileSync(join(folderOf(name), 'hosts'), `127.0.0.1 localhost\n${HOST_ADDRESS} host.openshell.internal\n`);
      save(name, { labels: label, policy, mounts });
    },
  },

  exec: {
    options: { name: text, 'no-tty': flag },
    async run({ name }, command) {
      const { policy, mounts, isDeleting } = load(name);
      check(policy && !isDeleting, 'sandbox not found');
      const input = await buffer(process.stdin);
      check(input.length <= MOST_STDIN, `stdin payload exceeds ${MOST_STDIN} byte limit`);
      const socket = join(folderOf(name), `${process.pid}.sock`);
      await startProxy(socket, policy);
      // What the policy does not list is out of reach, mounted or not.
      const { read_only: readable, read_write: writable } = policy.filesystem_policy;
      const binds = mounts
        .filter(({ target }) => [...readable, ...writable].includes(target))
        .flatMap(({ source, target, read_only: readOnly = true }) => [
          readOnly || !writable.includes(target) ? '--ro-bind' : '--bind',
          source,
          target,
        ]);
      const system = readable
        .filter((path) => /^\/(usr|lib\w*|s?bin)$/.test(path))
        .flatMap((path) => ['--ro-bind-try', path, path]);
      const own = [
        [process.execPath, '/run/bin/node'],
        [socket, '/run/proxy'],
        [join(import.meta.dirname, 'inside.cjs'), '/run/inside.cjs'],
        [join(folderOf(name), 'hosts'), '/etc/hosts'],
      ];
      const caught = isOld ? null : { address: HOST_ADDRESS, endpoints: endpointsOf(policy) };
      const jail = spawn(
        'bwrap',
        [
          ...['--unshare-all', '--die-with-parent', '--proc', '/proc', '--dev', '/dev', ...system],
          ...[
            '--bind',
            join(folderOf(name), 'tmp'),
            '/tmp',
            ...own.flatMap((pair) => ['--ro-bind', ...pair]),
            ...binds,
          ],
          // Some builds of Node keep their libraries beside the program.
          ...['--ro-bind-try', join(process.execPath, '..', '..', 'lib'), '/run/lib'],
          ...['--chdir', '/', '--', 'node', '/run/inside.cjs', JSON.stringify(caught), ...command],
        ],
        { env: { PATH: '/run/bin:/usr/bin:/bin' }, stdio: ['pipe', 1, 2] },
      );
      jail.stdin.on('error', () => {}).end(input);
      process.exit((await once(jail, 'exit'))[0] ?? 137);
    },
  },

  // A delete returns early: the sandbox is listed once more.
  list: {
    options: { names: flag, selector: text, [PAGE_FLAG]: text },
    run({ selector, [PAGE_FLAG]: limit = 100 }) {
      const found = readdirSync(join(store, 'sandboxes')).filter(
        (name) => !selector || load(name).labels.includes(selector),
      );
      for (const name of found.slice(0, limit)) {
        console.log(name);
        if (load(name).isDeleting) rmSync(folderOf(name), { recursive: true });
      }
    },
  },

  delete: {
    options: {},
    run(_, [name]) {
      if (load(name)) save(name, { ...load(name), isDeleting: true });
      console.log(load(name) ? `Deleted sandbox ${name}` : `Sandbox ${name} not found`);
    },
  },
};

try {
  check(noun === 'sandbox' && VERBS[verb], 'unrecognized subcommand');
  const { values, positionals } = parseArgs({ args, options: VERBS[verb].options, allowPositionals: true });
  await VERBS[verb].run(values, positionals);
} catch (error) {
  console.error(`Error: ${error.message}`);
  process.exit(1);
}
