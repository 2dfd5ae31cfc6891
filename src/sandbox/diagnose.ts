import { driverOf } from '../backends/backends.ts';
import { Exit, errorCode, errorText, Failure } from '../base/failure.ts';
import { lastWords } from '../base/spawn.ts';
import { within } from '../base/time.ts';
import type { SandboxPlan } from '../model/plan.ts';
import { addressesOf } from '../net/addresses.ts';
import { connectTo } from '../net/connect.ts';
import type { HostPort } from '../net/hosts.ts';
import type { Status } from '../protocol/job.ts';

const ANSWER_MS = 3000;

interface Evidence {
  code: number;
  statuses: Status[];
  /** What was printed on stderr before the command started. */
  said: string;
}

/** Why the host cannot connect there, or undefined if it can. */
export async function refusalOnHost(host: string, port: number): Promise<string | undefined> {
  try {
    const addresses = await within(ANSWER_MS, addressesOf(host));
    if (!addresses) return 'timed out';
    return void (await connectTo(addresses, port, ANSWER_MS)).destroy();
  } catch (error) {
    return errorCode(error) ?? errorText(error);
  }
}

async function whichHop(backend: string, { host, port, message }: Extract<Status, { event: 'unreachable' }>) {
  const refusal = await refusalOnHost(host, port);
  const start = `the daemon at ${host}:${port} cannot be reached from the sandbox. The hop that failed is`;
  if (refusal) {
    const fix = "Start the daemon, or correct daemon.public_url in Agor's config.yaml.";
    return new Failure(Exit.sandbox, `${start} host to daemon: the host cannot connect either (${refusal}).`, fix);
  }
  const fix = `The port is open on the host, so run "agor-sandbox verify --backend ${backend}" to test the backend's rules.`;
  return new Failure(Exit.sandbox, `${start} guest to host: ${message}.`, fix);
}

/** Explains a non-zero exit that is not the command's own. */
export async function diagnose(sandbox: SandboxPlan, { code, statuses, said }: Evidence): Promise<Failure | undefined> {
  const started = statuses.some(({ event }) => event === 'started');
  const exposed = started ? undefined : statuses.find((status) => status.event === 'exposed');
  if (exposed) {
    const what = `the sandbox can reach Agor's daemon directly, at ${exposed.message}, where it would get keys and conversations with no login.`;
    const fix = `Take away the rule of ${sandbox.backend} that opens that port, use another backend, or accept it with --daemon-access open.`;
    return new Failure(Exit.refused, what, fix);
  }
  const last = statuses.findLast(({ event }) => event === 'failed' || (!started && event === 'unreachable'));
  // The host dials that address itself, so it must be one of the plan's.
  const isForwarded = (to: HostPort) =>
    sandbox.guest.forwards.some(({ host, port }) => host === to.host && port === to.port);
  if (last?.event === 'unreachable' && isForwarded(last)) return whichHop(sandbox.backend, last);
  if (last?.event === 'failed' && (last.exitCode !== undefined || last.fix)) {
    return new Failure(
      Exit.setup,
      last.message,
      last.fix ?? 'Install it in the image, or mount it with --mount PATH:ro.',
    );
  }
  if (last?.event === 'failed') return new Failure(Exit.sandbox, last.message, 'See "agor-sandbox logs" for more.');
  if (started) return undefined;
  const driver = await driverOf(sandbox.backend);
  const what = `"${driver.jobStep}" ended with exit code ${code} before the command started: ${lastWords({ stdout: '', stderr: said })}.`;
  return driver.explainFailedStart(sandbox, what);
}
