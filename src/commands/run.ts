import { resolve } from 'node:path';
import { isatty } from 'node:tty';
import { Exit, Failure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { warn } from '../base/output.ts';
import { secretValues } from '../base/redact.ts';
import { boxSpec, examineHost, requireKey, setUp, warningsOf } from '../boxes/site.ts';
import { variablesOf } from '../environment/environment.ts';
import { describePort, publishPorts } from '../gate/publish.ts';
import { takeLease, tearDownEarly } from '../lease/owner.ts';
import { sandboxName } from '../model/layout.ts';
import { newLogPath } from '../model/log-files.ts';
import type { RunningJob } from '../sandbox/job.ts';
import { openSandbox, planOf, prepareSandbox } from '../sandbox/open.ts';
import type { LoadServices } from '../sandbox/services.ts';
import { keepSummary, placeOfWork } from '../sandbox/summary.ts';
import type { Invocation } from '../settings/settings.ts';
import { printPreview } from './box/request.ts';
import { type Call, durationFlag } from './flags.ts';
import { runInForeground } from './foreground/foreground.ts';

const SHELL = ['/bin/sh', '-c', 'command -v bash >/dev/null && exec bash; exec sh'];

function withShell(call: Call): Call {
  if (call.rest[0]) return call;
  if (call.rest.length === 0 && isatty(0))
    return { ...call, rest: SHELL, flags: { interactive: true, tty: true, ...call.flags } };
  throw new Failure(
    Exit.usage,
    '"run" needs a command, or a terminal to open a shell on.',
    'Put the command after "--".',
  );
}

/** `agor-sandbox run`: this process owns the sandbox, as a launcher does, so it goes when we do. */
export async function run(invocation: Invocation, services: LoadServices): Promise<number> {
  const call = withShell({ ...invocation, services });
  const { rest: command } = call;
  durationFlag(call, 'timeout');
  const findings = await examineHost(call.settings, resolve(call.words[0] ?? '.'), warn, services);
  const { settings, backend, workspace } = findings;
  const name = sandboxName(settings.prefix, undefined);
  const isAgent = ['claude', 'codex', 'opencode'].includes(command[0] ?? '');
  const agent = isAgent ? (await import('./box/one-shot/agent.ts')).agentIn(findings, command) : undefined;
  const specWith = (state: string | undefined) =>
    agent && state ? agent.spec(boxSpec(findings), state) : boxSpec(findings);
  const variables = await variablesOf(settings, warn);
  if (settings.dryRun) {
    return printPreview(
      findings,
      [{ label: 'run', admission: 'start', plan: planOf(specWith(agent?.firstFolder), name) }],
      command,
    );
  }
  await requireKey(findings);
  for (const warning of warningsOf(findings)) warn(`warning: ${warning}`);

  const log = new Log(newLogPath(settings.stateDir, name));
  log.secrets.hide(backend.key, ...secretValues(variables));
  const lease = async (state?: string) => {
    const spec = specWith(state);
    const prepared = await prepareSandbox(spec, name);
    const details = {
      name,
      kind: 'task' as const,
      worktree: workspace.worktree,
      stateFolder: state,
      logFile: log.file,
    };
    return { state, spec, prepared, handle: await takeLease(settings.stateDir, details) };
  };
  const { state, spec, prepared, handle } = await (agent ? agent.withState(lease) : lease());
  log.note(`a command runs in sandbox ${name} on ${backend.name}.`);
  const about = { name, kind: 'run' as const, task: name, tool: agent?.tool, backend: backend.name };
  const addToSummary = keepSummary(log.file, { ...about, ...placeOfWork(workspace, settings) });
  const { plan, secrets } = await openSandbox(spec, prepared, handle, log);
  const entrance = await setUp(findings, handle, plan, { secrets });

  let running: RunningJob | undefined;
  const ports = await publishPorts(settings.publish, () => running);
  if (ports.length > 0) addToSummary({ ports });
  for (const port of ports) warn(describePort(port));
  const own = agent && state ? await agent.job(entrance, state, ports) : {};
  const code = await runInForeground(call, entrance, {
    id: name,
    command,
    ...own,
    variables: { ...own.variables, ...variables },
    key: backend.key,
    isMain: true,
    onStart(job) {
      running = job;
    },
    onEnd: (exitCode) => addToSummary({ exitCode }),
  });
  await tearDownEarly(handle, (message) => log.say(message));
  return code;
}
