import { spawn } from 'node:child_process';
import { mkdtempSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { Writable } from 'node:stream';
import type { SandboxRuntimeConfig } from '@anthropic-ai/sandbox-runtime';
import { SandboxManager } from '@anthropic-ai/sandbox-runtime/dist/sandbox/sandbox-manager.js';
import { Exit, errorText } from '../../base/failure.ts';
import { parseHostPort } from '../../base/hosts.ts';
import { writeAll } from '../../base/output.ts';
import { quoteWords, splitWords } from '../../base/shell.ts';
import { signalExitCode } from '../../base/spawn.ts';
import { NODE_CA_VARIABLE, type Status, statusLine } from '../../guest/job.ts';
import type { JailPlan, SandboxPlan } from '../../sandbox/plan.ts';
import { certificateAuthority } from './authority.ts';
import { mountOptions } from './jail-mounts.ts';
import { swapOnlyInAuthorization } from './key-swap.ts';

/*
 * Runs one command in a local sandbox, and is that sandbox's proxy for as long as it runs. It is a process of its own
 * because the library holds one sandbox per process and listens for signals itself. Its order comes on descriptor 4.
 */

export interface JailOrder extends Pick<SandboxPlan, 'mounts' | 'allow'> {
  jail: JailPlan;
  argv: string[];
  /** The guest's whole environment, before the library adds its proxy variables. */
  env: Record<string, string>;
  key?: string;
}

const KEY_VARIABLE = 'USAI_API_KEY';
const library = dirname(dirname(createRequire(import.meta.url).resolve('@anthropic-ai/sandbox-runtime')));
const seccomp = join(library, 'vendor', 'seccomp', process.arch, 'apply-seccomp');
const javaAgent = join(library, 'vendor', 'java-proxy-agent', 'srt-proxy-agent.jar');

function report(status: Status): void {
  writeAll(2, statusLine(status), 1000);
}

function libraryConfig({ jail, allow, key }: JailOrder): SandboxRuntimeConfig {
  const usai = key === undefined ? undefined : jail.usaiHost?.replace(/^\[|\]$/g, '');
  // Only USAi's TLS is opened. Every other host is tunnelled unread.
  const others = allow.flatMap((entry) => parseHostPort(entry)?.host.replace(/^\[|\]$/g, '') ?? []);
  const covers = (host: string) => host === usai || (host.startsWith('*.') && usai?.endsWith(host.slice(1)));
  const tlsTerminate = usai && {
    ...certificateAuthority(jail.caDir),
    excludeDomains: others.filter((host) => !covers(host)),
  };
  return {
    network: { allowedDomains: allow, deniedDomains: [], strictAllowlist: true, ...(tlsTerminate && { tlsTerminate }) },
    filesystem: { denyRead: ['/'], allowRead: jail.system, allowWrite: [], denyWrite: [] },
    ...(usai && { credentials: { envVars: [{ name: KEY_VARIABLE, mode: 'mask', injectHosts: [usai] }] } }),
    bwrapPath: jail.programs.bwrap,
    socatPath: jail.programs.socat,
    ripgrep: { command: jail.programs.rg },
    seccomp: { applyPath: seccomp },
    javaAgentJarPath: javaAgent,
  };
}

/** The library gives its own helpers under a second to start, which a busy host can miss. */
async function wrap(order: JailOrder, triesLeft = 5): Promise<string> {
  try {
    await SandboxManager.initialize(libraryConfig(order));
    return await SandboxManager.wrapWithSandbox(`exec ${quoteWords(order.argv)}`);
  } catch (error) {
    if (triesLeft === 0 || !/bridge|not found/i.test(errorText(error))) throw error;
    await SandboxManager.reset();
    return wrap(order, triesLeft - 1);
  }
}

/** Splits the library's bubblewrap command, and adds the plan's mounts and variables after its own. */
function bubblewrapCall(command: string, order: JailOrder): { options: string[]; program: string[] } {
  const [bwrap, ...words] = splitWords(command) ?? [];
  const end = words.indexOf('--');
  const options = words.slice(0, end);
  if (bwrap !== order.jail.programs.bwrap || end < 0 || !options.includes('--unshare-net')) {
    throw new Error('the sandbox library returned a command that is not understood');
  }
  // Our /tmp covers the library's, so what the guest needs from it is mounted again.
  const trustBundle = options.includes('SSL_CERT_FILE') ? options[options.indexOf('SSL_CERT_FILE') + 1] : undefined;
  const helpers = [seccomp, javaAgent, SandboxManager.getLinuxHttpSocketPath(), trustBundle];
  const mounts = [...order.mounts, ...helpers.flatMap((path) => (path ? { path, readOnly: true } : []))];
  const env = { ...order.env, ...(trustBundle && { [NODE_CA_VARIABLE]: trustBundle }) };
  const variables = [
    ...Object.entries(env).flatMap((entry) => ['--setenv', ...entry]),
    '--unsetenv',
    'NODE_EXTRA_CA_CERTS',
  ];
  return {
    options: [...options, ...mountOptions(mounts, order.jail), ...variables, '--unshare-ipc', '--chdir', '/'],
    program: words.slice(end),
  };
}

function reportDenials(): void {
  const seen = new Set<string>();
  SandboxManager.getSandboxViolationStore().subscribe((violations) => {
    const target = /^deny network-outbound (\S+)/.exec(violations.at(-1)?.line ?? '')?.[1];
    if (target === undefined || seen.has(target) || seen.size >= 100) return;
    seen.add(target);
    report({ event: 'denied', target });
  });
}

async function runJail(order: JailOrder): Promise<void> {
  // The library puts its sockets in TMPDIR, and placeholder files in its working directory.
  process.env.TMPDIR = mkdtempSync(`${order.jail.socketDir}/`);
  process.chdir(process.env.TMPDIR);
  swapOnlyInAuthorization();
  if (order.key !== undefined) process.env[KEY_VARIABLE] = order.key;
  const { options, program } = bubblewrapCall(await wrap(order), order);
  reportDenials();
  // The options hold the proxy's password, so they go by a pipe. The environment is empty, since a guest can read
  // that of its first process, and ours holds the key.
  const bwrap = spawn(order.jail.programs.bwrap, ['--args', '3', ...program], { env: {}, stdio: [0, 1, 2, 'pipe'] });
  (bwrap.stdio[3] as Writable).on('error', () => {}).end(options.map((word) => `${word}\0`).join(''));
  await new Promise((_, reject) => {
    bwrap.on('error', reject).on('exit', (code, signal) => process.exit(signal ? signalExitCode(signal) : (code ?? 1)));
  });
}

runJail(JSON.parse(readFileSync(4, 'utf8'))).catch((error) => {
  report({ event: 'failed', message: `the local sandbox could not be set up: ${errorText(error)}.` });
  process.exit(Exit.sandbox);
});
