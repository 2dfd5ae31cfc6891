import { stateFolder } from '../agents/folder.ts';
import { findUserSettings } from '../agents/instructions.ts';
import { placeOf } from '../agor/commands.ts';
import { executorCommand, findExecutor } from '../agor/programs.ts';
import type { Task } from '../agor/task.ts';
import { examineHost } from '../agor/turn.ts';
import { Failure } from '../base/failure.ts';
import { findNode } from '../base/node.ts';
import { print, printJson, warn } from '../base/output.ts';
import { sandboxName } from '../model/layout.ts';
import { planOf } from '../sandbox/open.ts';
import { type Preview, previewOf, previewText } from '../sandbox/preview.ts';
import type { LoadServices } from '../sandbox/services.ts';
import type { Settings } from '../settings/settings.ts';
import { planExecutor, taskSpec } from './launch/plan.ts';

type Warned = Preview & { warnings: string[]; agent_settings?: string[] };

async function previewTask(task: Task, general: Settings, services: LoadServices): Promise<Warned> {
  const findings = await examineHost(task, general, services, warn);
  const { settings, workspace } = findings;
  const found = { ...findings, state: workspace && stateFolder(settings.stateDir, task.user, workspace.worktree) };
  const sandbox = planOf(taskSpec(task, found), sandboxName(settings.prefix, task.id));
  return {
    ...previewOf(sandbox, settings, planExecutor(task, found, sandbox)),
    agent_settings: findUserSettings(task.tool, settings),
    warnings: [...findings.problems.map(({ message }) => message), ...findings.warnings, ...findings.backend.notes],
  };
}

function previewHost(settings: Settings): Warned {
  const executor = findExecutor(settings);
  const isMissing = executor instanceof Failure;
  return {
    name: null,
    backend: settings.backend,
    where: 'host',
    mounts: [],
    allow: [],
    env: {},
    commands: [executorCommand(findNode().path, isMissing ? 'agor-executor' : executor.file)],
    sidecars: [],
    files: {},
    settings: settings.sources,
    warnings: isMissing ? [executor.message] : [],
  };
}

/** Prints the plan. It creates nothing, and writes nothing to disk. */
export async function dryRun(task: Task, settings: Settings, services: LoadServices): Promise<number> {
  const preview =
    placeOf(task, settings) === 'sandbox' ? await previewTask(task, settings, services) : previewHost(settings);
  for (const warning of preview.warnings) warn(`warning: ${warning.replace(/^warning: /, '')}`);
  const heading =
    preview.where === 'host' ? 'on the host, after the git guard' : `sandbox ${preview.name} on ${preview.backend}`;
  if (settings.json) printJson(preview);
  else print(previewText(heading, preview));
  return 0;
}
