import { SHELL_AGENTS } from '../../agents/shell.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { print, printJson, warn } from '../../base/output.ts';
import { quoteWord } from '../../base/shell.ts';
import { shown } from '../../base/table.ts';
import type { Caller, Draft } from '../../boxes/admission.ts';
import { type BoxSite, examineFolder, readDirectory, variablesFor } from '../../boxes/site.ts';
import { newId } from '../../boxes/store/ids.ts';
import { sandboxName } from '../../model/layout.ts';
import type { Plan } from '../../model/plan.ts';
import { planJob } from '../../sandbox/job-plan.ts';
import { previewOf, previewText } from '../../sandbox/preview.ts';
import type { Invocation } from '../../settings/settings.ts';
import { durationFlag, numberFlag, textFlag } from '../flags.ts';

const DEFAULT_TTL_MS = 3_600_000;
const DEFAULT_MAX_ACTIVE = 4;

/** What `create`, `fanout` and `app start` have in common. */
export interface Request {
  site: BoxSite;
  caller: Caller;
  directory: string;
  maxActive: number;
  draft(label: string | undefined, index?: number): Draft;
}

function readAgent(call: Invocation): string | undefined {
  const named = textFlag(call, 'agent');
  if (named === undefined || SHELL_AGENTS.includes(named))
    return named ?? SHELL_AGENTS.find((name) => name === call.rest[0]);
  throw new Failure(
    Exit.usage,
    `--agent must be one of ${SHELL_AGENTS.join(', ')}, but is "${shown(named)}".`,
    'Correct it.',
  );
}

export async function readRequest(call: Invocation, isApp = false): Promise<Request> {
  const ttlMs = durationFlag(call, 'ttl') ?? DEFAULT_TTL_MS;
  const maxActive = numberFlag(call, 'max-active', 1) ?? DEFAULT_MAX_ACTIVE;
  const { directory, subfolder } = readDirectory(call);
  const site = await examineFolder(call.settings, directory, warn, isApp);
  const { settings } = site;
  const { name: backend } = site.backend;
  const line = textFlag(call, 'setup');
  const agent = isApp ? undefined : readAgent(call);
  const draft = (label: string | undefined, index = 0): Draft => {
    const id = newId('box');
    const setup =
      line === undefined ? undefined : { runId: newId('run'), command: ['sh', '-c', line], timeoutMs: ttlMs };
    return {
      id,
      label,
      index,
      sandbox: sandboxName(settings.prefix, id),
      backend,
      directory,
      subfolder,
      ttlMs,
      maxActive,
      setup,
      agent,
    };
  };
  // A variable's value may be a secret, so it goes by stdin and not among the keeper's arguments.
  const settingsArgv = call.settingsArgv.filter(
    (word, index, all) => ![word, all[index - 1]].some((each) => /^--env(-file)?$/.test(each ?? '')),
  );
  const caller = { settings, settingsArgv, variables: variablesFor(site) };
  return { site, caller, directory, maxActive, draft };
}

export interface PlannedBox {
  label: string;
  admission: 'start' | 'queue' | 'refuse';
  plan: Plan;
  /** What runs on the host before the box is made. */
  before?: string[][];
}

/** Prints what a real run would do, in the form of the launcher's dry run. */
export function printPreview(site: BoxSite, planned: PlannedBox[], command: string[]): number {
  const { settings, backend } = site;
  const boxes = planned.map(({ label, admission, plan, before = [] }) => {
    const preview = previewOf(plan, settings, command.length > 0 ? planJob(plan, 'job', command, {}) : undefined);
    return { label, admission, ...preview, commands: [...before, ...preview.commands] };
  });
  const warnings = [...backend.problems.map(({ message }) => message), ...site.warnings, ...backend.notes];
  for (const warning of warnings) warn(`warning: ${warning}`);
  const texts = boxes.map((box) =>
    previewText(`would ${box.admission} box ${quoteWord(box.label)}, as sandbox ${box.name} on ${box.backend}`, box),
  );
  if (settings.json) printJson({ dry_run: true, boxes, warnings });
  else print(texts.join('\n'));
  return 0;
}

export function printWarnings(site: BoxSite): void {
  for (const warning of [...site.warnings, ...site.backend.notes]) warn(`warning: ${warning}`);
}
