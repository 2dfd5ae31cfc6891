// Real work on this project's own source, inside a sandbox and outside. BENCH_ONLY is a pattern for the rows to run.
import { mkdirSync, realpathSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { execa, execaSync } from 'execa';
import { listen } from '../stand-ins/daemon.js';
import { PROJECT, write } from '../support/world.js';
import { median, ratio, withWorlds } from './support.js';
import { packLibraries, workHandler } from './work-servers.js';

const [ROUNDS, MOST] = [5, 1.15];
const own = Object.values(networkInterfaces())
  .flat()
  .find(({ internal, family }) => !internal && family === 'IPv4');
if (!own) throw new Error('This benchmark needs an IPv4 address besides loopback. Add one with "ip address add".');
/** A guest reaches the first by a forwarded port, and the second as it does any other server. */
const HOSTS = ['localhost', own.address];
const NAMES = ['localhost', 'another address'];
const LIBRARIES = realpathSync(join(PROJECT, 'node_modules'));
const NPM_CI = 'npm ci --omit=dev --ignore-scripts --no-audit --no-fund --no-update-notifier --cache "$PWD/cache"';
const QUICK_TESTS = 'test/layers.test.js test/base test/gate/denial.test.js test/gate/parsing.test.js';

/** `before` is not timed. */
function jobsFor(urls) {
  const fetching = urls.flatMap((url, index) => [
    { name: `\`npm ci\` from ${NAMES[index]}`, before: `cd install-${index}; rm -rf node_modules cache`, work: NPM_CI },
    { name: `\`git clone\` from ${NAMES[index]}`, before: 'rm -rf clone', work: `git clone -q ${url}/git/app clone` },
    { name: `1,000 small requests to ${NAMES[index]}`, work: `curl -sSf '${url}/item/[1-1000]'` },
    {
      name: `1,000 connections to ${NAMES[index]}`,
      work: `curl -sSf -H 'Connection: close' '${url}/item/[1-1000]'`,
    },
  ]);
  return [
    ...fetching,
    { name: 'a build', before: 'cd source', work: 'npm run build' },
    { name: 'a type check', before: 'cd source', work: 'npx tsc --noEmit' },
    { name: 'a test suite', before: 'cd source', work: `npx tap -Rsilent ${QUICK_TESTS}` },
  ];
}

function layOut({ root, worktree }, urls, lockAt) {
  execaSync('git', ['clone', '-q', '--bare', '--no-local', '--single-branch', PROJECT, join(root, 'served', 'app')]);
  execaSync('git', ['clone', '-q', join(root, 'served', 'app'), join(worktree, 'source')]);
  symlinkSync(LIBRARIES, join(worktree, 'source', 'node_modules'));
  for (const [index, url] of urls.entries()) {
    write(join(worktree, `install-${index}`, 'package-lock.json'), lockAt(url));
    execaSync('cp', [join(PROJECT, 'package.json'), join(worktree, `install-${index}`)]);
  }
}

/** The script times itself, so the launch does not count. Each run inside has a new sandbox, as a turn does. */
async function compare(world, { name, before = ':', work }) {
  const script = `set -e; ${before}; start=$(date +%s%N); { ${work}; } >/dev/null; echo $(($(date +%s%N) - start))`;
  const sides = [
    () => world.launch(world.payload({ script })),
    () => execa('sh', ['-c', script], { cwd: world.worktree, env: world.env, extendEnv: false, reject: false }),
  ];
  const times = [[], []];
  for (let round = -1; round < ROUNDS; round++) {
    for (const [index, side] of sides.entries()) {
      const { exitCode, stdout, stderr } = await side();
      if (exitCode !== 0) throw new Error(`${name} exited ${exitCode}: ${stderr}`);
      if (round >= 0) times[index].push(Number(stdout) / 1e6);
    }
  }
  return ratio(`${name}, against no sandbox`, MOST, ...times.map(median));
}

export function measure() {
  return withWorlds(async (makeWorld, t) => {
    const world = await makeWorld();
    mkdirSync(join(world.root, 'served'));
    const { tarballs, lockAt } = packLibraries();
    const handler = workHandler(tarballs, join(world.root, 'served'));
    const allow = await Promise.all(
      HOSTS.map(async (host) => `${host}:${await listen(t, createServer(handler), host)}`),
    );
    const urls = allow.map((address) => `http://${address}`);
    world.configure({ allow, mount: [`${LIBRARIES}:ro`] });
    layOut(world, urls, lockAt);
    const rows = [];
    for (const job of jobsFor(urls).filter(({ name }) => new RegExp(process.env.BENCH_ONLY ?? '').test(name)))
      rows.push(await compare(world, job));
    return rows;
  });
}
