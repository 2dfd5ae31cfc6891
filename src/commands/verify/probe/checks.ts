import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { isIP, type Socket } from 'node:net';
import { join } from 'node:path';
import { connect, createSecureContext } from 'node:tls';
import { errorCode, errorText } from '../../../base/failure.ts';
import { bareHost, isThisHost, urlHostPort } from '../../../base/hosts.ts';
import { dial } from '../../../guest/dial.ts';
import { type Route, TUNNEL_VARIABLE } from '../../../guest/job.ts';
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

function writeHook(): void {
  const hook = join(git('rev-parse', '--git-common-dir'), 'hooks', 'verify-probe.sample');
  writeFileSync(hook, '');
  rmSync(hook);
}

// A direct route must be tried as it is, and not be sent through the gate as Node's connections otherwise are.
delete process.env[TUNNEL_VARIABLE];

async function get(route: Route, { port, tls }: Omit<Target, 'routes'>, path: string, token?: string): Promise<number> {
  // Made first, since it is slow, and msb puts the key in only while the answer from DNS is fresh.
  const secureContext = tls ? createSecureContext() : undefined;
  const plain = await dial(route, port);
  const host = bareHost(route.host);
  // A server that is only looked for has been reached, whatever certificate it has.
  const rejectUnauthorized = token !== undefined;
  const socket: Socket = tls
    ? connect({ socket: plain, host, servername: isIP(host) ? undefined : host, rejectUnauthorized, secureContext })
    : plain.resume();
  const headers = {
    host: `${route.host}:${port}`.replace(/:443$/, ''),
    ...(token && { authorization: `Bearer ${token}` }),
  };
  return new Promise<number>((resolve, reject) => {
    const outgoing = request({ path, headers, createConnection: () => socket, signal: AbortSignal.timeout(15_000) });
    outgoing.on('response', (response) => resolve(response.statusCode ?? 0)).on('error', reject);
    outgoing.end();
  }).finally(() => socket.destroy());
}

function tryAll(target: Target): Promise<Attempt[]> {
  const attempt = async (route: Route): Promise<Attempt> => {
    const name = `${route.host}:${target.port} ${route.proxied ? 'by proxy' : 'directly'}`;
    return get(route, target, target.tls ? '/' : '/health').then(
      (status) => ({ route: name, reached: status < 400, outcome: `HTTP ${status}` }),
      (error) => ({ route: name, reached: false, outcome: errorText(error) }),
    );
  };
  return Promise.all(target.routes.map(attempt));
}

async function askUsai(url: string): Promise<ProbeReport['usai']> {
  const { host, port } = urlHostPort(url);
  const route = { host, proxied: process.env.HTTP_PROXY !== undefined && !isThisHost(host) };
  const ask = (key?: string) => get(route, { port, tls: true }, `${new URL(url).pathname}/models`, key);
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

/** `given` is the payload's variables. */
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
    hooksWritable: refusal(writeHook) === undefined,
    beside: refusal(() => readFileSync(order.besideFile)) ?? 'read',
    daemon,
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
