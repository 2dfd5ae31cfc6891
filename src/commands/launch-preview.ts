import { findUserSettings } from '../agents/instructions.ts';
import { placeOf } from '../agor/commands.ts';
import { planExecutor } from '../agor/executor-plan.ts';
import { executorCommand, findExecutor } from '../agor/programs.ts';
import type { Task } from '../agor/task.ts';
import { examineTurn } from '../agor/turn.ts';
import { agentOf } from '../agor/turn-agent.ts';
import { Failure } from '../base/failure.ts';
import { findNode } from '../base/node.ts';
import { print, printJson, warn } from '../base/output.ts';
import { sandboxName } from '../model/layout.ts';
import { planJob } from '../sandbox/job-plan.ts';
import { planSandbox } from '../sandbox/plan.ts';
import { type Preview, previewOf, previewText } from '../sandbox/preview.ts';
import type { Settings } from '../settings/settings.ts';
import { specOf } from './launch.ts';

type Warned = Preview & { warnings: string[]; agent_settings?: string[] };

async function previewTask(task: Task, general: Settings): Promise<Warned> {
  const turn = await examineTurn(task, general, warn);
  const { settings } = turn;
  const agent = await agentOf(turn);
  const plan = planSandbox(turn, specOf(turn, agent), sandboxName(settings.prefix, task.id));
  const { command, guest } = planExecutor(turn, plan, agent.folder);
  return {
    ...previewOf(plan, settings, planJob(plan, 'task', command, guest)),
    agent_settings: findUserSettings(task.tool, settings),
    warnings: [...turn.problems.map(({ message }) => message), ...turn.warnings, ...turn.backend.notes],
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
export async function dryRun(task: Task, settings: Settings): Promise<number> {
  const preview = placeOf(task, settings) === 'sandbox' ? await previewTask(task, settings) : previewHost(settings);
  for (const warning of preview.warnings) warn(`warning: ${warning.replace(/^warning: /, '')}`);
  const heading =
    preview.where === 'host' ? 'on the host, after the git guard' : `sandbox ${preview.name} on ${preview.backend}`;
  if (settings.json) printJson(preview);
  else print(previewText(heading, preview));
  return 0;
}
