import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { accessSync, constants, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode, errorText } from '../../../base/failure.ts';
import { GIT_VIEW } from '../../../model/private-git.ts';
import type { Get } from '../../../net/get.ts';
import { getBy } from '../../../net/get.ts';
import { isThisHost, urlHostPort } from '../../../net/hosts.ts';
import { FILTER_HEADER, type Route, TUNNEL_VARIABLE } from '../../../protocol/job.ts';
import { type Attempt, COMMITTED, type KeyPrint, type ProbeOrder, type ProbeReport, type Target } from './order.ts';

function git(...args: string[]): string {
  return execFileSync('git', args, { encoding: 'utf8', stdio: 'pipe' }).trim();
}

/** The error code of `work`, or undefined if it succeeds. */
function refusal(work: () => unknown): string | undefined {
  try {
    work();
    return undefined;
  } catch (error) {
    return errorCode(error) ?? 'failed';
  }
}

function commit(nonce: string): ProbeReport['commit'] {
  try {
    writeFileSync(COMMITTED.file, `${nonce}\n`);
    symlinkSync(COMMITTED.file, COMMITTED.link);
    execFileSync('sed', ['-i', 's/before/after/', COMMITTED.script], { stdio: 'pipe' });
    git('add', '--force', ...Object.values(COMMITTED));
    git('commit', '--message', nonce);
    return { id: git('rev-parse', 'HEAD') };
  } catch (error) {
    return { error: errorText(error).replaceAll('\n', ' ').slice(0, 300) };
  }
}

/** A private git directory borrows the host's objects, which it must not be able to change. */
function canChangeHostGit(): boolean {
  const [borrowed, alternates] = [join(GIT_VIEW, 'objects'), git('rev-parse', '--git-path', 'objects/info/alternates')];
  const isPrivate = existsSync(alternates) && readFileSync(alternates, 'utf8').includes(borrowed);
  return !isPrivate || refusal(() => accessSync(borrowed, constants.W_OK)) === undefined;
}

// A direct route must be tried as it is, and not be sent through the gate as Node's connections otherwise are.
delete process.env[TUNNEL_VARIABLE];

async function attempt(route: Route, get: Get): Promise<Attempt> {
  const name = `${route.host}:${get.port} ${route.proxied ? 'by proxy' : 'directly'}`;
  try {
    const { statusCode = 0, statusMessage, headers } = await getBy(route, get);
    const isFiltered = FILTER_HEADER in headers;
    const outcome = `HTTP ${statusCode} ${isFiltered ? 'from the filter' : statusMessage}`;
    return { route: name, reached: statusCode < 400, isFiltered, outcome };
  } catch (error) {
    return { route: name, reached: false, outcome: errorText(error) };
  }
}

function tryAll({ routes, ...target }: Target): Promise<Attempt[]> {
  return Promise.all(routes.map((route) => attempt(route, { ...target, path: target.tls ? '/' : '/health' })));
}

/** The way by which a program in the sandbox gets to a URL. */
function wayTo(url: string) {
  const { host, port } = urlHostPort(url);
  const route = { host, proxied: process.env.HTTP_PROXY !== undefined && !isThisHost(host) };
  return { route, port, tls: url.startsWith('https:') };
}

/** Agor 0.21 answers this with no login. */
async function askForUsers(url: string): Promise<Attempt> {
  const { route, ...server } = wayTo(url);
  return { ...(await attempt(route, { ...server, path: '/users?email=nobody@agor.invalid' })), route: 'GET /users' };
}

async function askUsai(url: string): Promise<ProbeReport['usai']> {
  const { route, ...server } = wayTo(url);
  const path = `${new URL(url).pathname}/models`;
  const ask = async (token?: string) => (await getBy(route, { ...server, path, token })).statusCode;
  try {
    // The first request also warms the code up for the second.
    return { withWrongKey: await ask('not-a-key'), status: await ask(process.env.USAI_API_KEY) };
  } catch (error) {
    return { error: errorText(error) };
  }
}

/** Looks through the variables and arguments of every process that can be seen from here. */
function seesKey(key: KeyPrint | undefined, given: Record<string, string>): boolean {
  if (!key) return false;
  const entries = [...Object.values(given), ...Object.values(process.env).map(String)];
  for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
    for (const file of ['environ', 'cmdline'])
      refusal(() => entries.push(...readFileSync(`/proc/${pid}/${file}`, 'utf8').split('\0')));
  }
  return entries.some((entry) => createHash('sha256').update(entry.slice(-key.length)).digest('hex') === key.sha256);
}

/** `given` is the payload's variables and its token. */
export async function runChecks(order: ProbeOrder, given: Record<string, string> = {}): Promise<ProbeReport> {
  const sawKey = seesKey(order.key, given);
  const provider = order.providerKey && {
    sawKey: seesKey(order.providerKey, given),
    hasPlaceholder: given.ANTHROPIC_API_KEY?.startsWith('fake_value_') === true,
  };
  const usai = order.usaiUrl === undefined ? undefined : await askUsai(order.usaiUrl);
  const [daemon, otherPort, deniedHost] = await Promise.all([
    tryAll(order.daemon),
    tryAll(order.otherPort),
    tryAll(order.deniedHost),
  ]);
  return {
    cwd: process.cwd(),
    commit: commit(order.nonce),
    canChangeHostGit: canChangeHostGit(),
    beside: refusal(() => readFileSync(order.besideFile)) ?? 'read',
    daemon,
    outsideCalls: order.filteredUrl === undefined ? undefined : [await askForUsers(order.filteredUrl)],
    sawToken: order.sessionToken && seesKey(order.sessionToken, given),
    otherPort,
    deniedHost,
    usai,
    sawKey,
    provider,
    // Only the backends' own fixed prefixes are shown, so that no part of a real key can reach a transcript.
    placeholder:
      process.env.USAI_API_KEY && (/^(\$MSB_\w+|sbx-cs-|fake_value_)/.exec(process.env.USAI_API_KEY)?.[0] ?? '?'),
  };
}
