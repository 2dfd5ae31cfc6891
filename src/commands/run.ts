import { isatty } from 'node:tty';
import { SECOND_AGENT, shellAgent, shellCommand } from '../agents/shell.ts';
import { Exit, Failure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { warn } from '../base/output.ts';
import { secretValues } from '../base/redact.ts';
import { letOthersEnter } from '../boxes/enter.ts';
import { examineFolder, readDirectory, requireKey, variablesFor } from '../boxes/site.ts';
import { describePort } from '../gate/publish.ts';
import { sandboxName } from '../model/layout.ts';
import { newLogPath } from '../model/log-files.ts';
import { combine } from '../model/spec.ts';
import { passOver } from '../protocol/debug.ts';
import { tidyInBackground } from '../sandbox/housekeeping.ts';
import { openSandbox } from '../sandbox/open.ts';
import { planSandbox } from '../sandbox/plan.ts';
import type { Invocation } from '../settings/settings.ts';
import { printPreview } from './box/request.ts';
import { durationFlag } from './flags.ts';
import { runInForeground } from './foreground/foreground.ts';

const SHELL = ['/bin/sh', '-c', 'command -v bash >/dev/null && exec bash; exec sh'];

function withShell(call: Invocation): Invocation {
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
export async function run(invocation: Invocation, asApp = false): Promise<number> {
  const call = withShell(invocation);
  durationFlag(call, 'timeout');
  const { directory, subfolder } = readDirectory(call);
  const site = await examineFolder(call.settings, directory, warn, asApp);
  const { settings } = site;
  const name = sandboxName(settings.prefix, undefined);
  const variables = variablesFor(site);
  if (!settings.dryRun) await requireKey(site);
  const agent = await shellAgent(site, call.rest[0]);
  const spec = combine(site.spec, agent.spec);
  if (settings.dryRun)
    return printPreview(site, [{ label: 'run', admission: 'start', plan: planSandbox(site, spec, name) }], call.rest);
  for (const warning of site.warnings) warn(`warning: ${warning}`);
  if (agent.isSecond) warn(SECOND_AGENT);

  const log = new Log(newLogPath(settings.stateDir, name));
  log.secrets.hide(...secretValues(variables));
  const about = { kind: 'run' as const, task: name, tool: agent.tool };
  const sandbox = await openSandbox(
    site,
    spec,
    { name, about, agentFolder: agent.folder, onLeased: agent.onLeased, isTurn: true },
    log,
  );
  await tidyInBackground(settings.stateDir).catch(passOver('starting gc'));
  sandbox.subfolder = subfolder;
  await letOthersEnter(sandbox, settings);
  const ports = await sandbox.publish(settings.publish);
  for (const port of ports) warn(describePort(port));
  const job = { ...(await agent.job(sandbox, ports)), ...(await shellCommand(site, sandbox, call.rest)) };
  const code = await runInForeground(call, sandbox, {
    ...job,
    variables: { ...job.variables, ...variables },
    id: name,
    role: 'run',
    onEnd: (exitCode) => sandbox.addToSummary({ exitCode }),
  });
  await sandbox.endTurn(warn);
  sandbox.close();
  return code;
}
