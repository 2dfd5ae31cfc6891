import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Exit, errorCode, Failure } from '../base/failure.ts';
import { inheritedEnv } from '../base/host-env.ts';
import { randomHex } from '../base/ids.ts';
import type { Log } from '../base/log.ts';
import { lastWords } from '../base/spawn.ts';
import { formatDuration } from '../base/time.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { LOOPBACK } from '../net/listen.ts';
import { request } from '../net/request.ts';
import type { Upstream } from './gateway/forward.ts';
import { freePort, listensEverywhere } from './ports.ts';
import type { ListedService } from './services-file.ts';

const HEALTHY_MS = 15_000;
/** After a Stop this outlasts the launcher, and the watchdog sees it through. */
const GRACE_MS = 5000;

export interface Launch extends ListedService {
  /** Ours exit with this project's codes, and say how to fix what stopped them. */
  isOurs: boolean;
}

async function portFor({ name, port }: Launch): Promise<number> {
  try {
    return await freePort(port);
  } catch (error) {
    const what = `service "${name}" cannot have port ${port ?? 0} (${errorCode(error)}).`;
    throw new Failure(Exit.sandbox, what, 'Drop its "port" from the services file, so that each run gets a free one.');
  }
}

function failedToStart({ name, isOurs, tokenOnArgv }: Launch, code: number, said: string): Failure {
  const ownMessage = isOurs && /agor-sandbox: (.*)$/.exec(said.trim())?.[1];
  if (ownMessage && (code === Exit.usage || code === Exit.setup)) {
    return new Failure(code, `service "${name}" did not start:`, ownMessage);
  }
  const what = `service "${name}" exited with code ${code} before it was healthy: ${lastWords({ stdout: '', stderr: said })}.`;
  const fix =
    !tokenOnArgv && /-token\b/.test(said)
      ? 'It asks for --token, so add "token": "argv" to its entry in the services file.'
      : 'Run its command by hand with "--port 8000" and API_TOKEN set.';
  return new Failure(Exit.sandbox, what, fix);
}

/** Starts one service in the lease, and returns once it is healthy. If it ends later, that is reported. */
export async function supervise(launch: Launch, lease: LeaseHandle, log: Log): Promise<Upstream> {
  const { name, cwd } = launch;
  const upstream: Upstream = { name, port: await portFor(launch), token: randomHex(48) };
  const { port, token } = upstream;
  log.secrets.hide(token);
  let said = '';
  const keep = (label: string) => (stream: Readable) => {
    stream.on('data', (chunk: Buffer) => {
      said = (said + chunk).slice(-4096);
      log.record(`${name} ${label}`, chunk);
    });
  };
  const child = await lease.start(
    [...launch.argv, '--port', String(port), ...(launch.tokenOnArgv ? ['--token', token] : [])],
    {
      cwd,
      env: { ...inheritedEnv(), ...launch.env, API_TOKEN: token, BIND_ADDRESS: LOOPBACK },
      stdout: keep('stdout'),
      stderr: keep('stderr'),
    },
    { tree: true, graceMs: GRACE_MS },
  );
  const ended = child.exited.then((code) => {
    upstream.exitCode = code;
  });

  const deadline = Date.now() + HEALTHY_MS;
  for (let answer = ''; answer !== 'status 200'; ) {
    if (Date.now() > deadline) {
      const what = `service "${name}" was not healthy after ${formatDuration(HEALTHY_MS)}: GET /healthz gave ${answer}.`;
      throw new Failure(Exit.sandbox, what, `It must listen on ${LOOPBACK} at its --port, and answer 200 there.`);
    }
    if (answer) await sleep(20);
    answer = await request(`http://${LOOPBACK}:${port}/healthz`, { timeoutMs: 2000 }).then(
      ({ status }) => `status ${status}`,
      (error: Error) => `"${error.message}"`,
    );
    if (upstream.exitCode === undefined) continue;
    throw lease.isOpen() ? failedToStart(launch, upstream.exitCode, said) : lease.removed();
  }

  log.note(`service "${name}" is healthy on port ${port}.`);
  if (listensEverywhere(port)) {
    log.say(`warning: service "${name}" listens on every interface. Make it bind the address in BIND_ADDRESS.`);
  }
  ended.then(() => {
    if (!lease.isOpen()) return;
    const words = lastWords({ stdout: '', stderr: said }, 2);
    log.say(`service "${name}" died with exit code ${upstream.exitCode}: ${words}. Calls to it now get 502.`);
  });
  return upstream;
}
