import { toolOf } from '../agents/tools.ts';
import { KEY_WORD } from '../base/redact.ts';
import type { HostFindings } from '../commands/launch/plan.ts';
import type { SandboxPlan } from '../model/plan.ts';
import { findRule } from '../model/rules.ts';
import { isBound } from '../model/secrets.ts';
import { storedHosts } from '../model/stored-rules.ts';
import { formatHostPort, isWebUrl, urlHostPort } from '../net/hosts.ts';
import { hasOwnWays } from '../protocol/job.ts';
import type { Notices } from './notices.ts';
import type { Task } from './task.ts';

/** A model address that the user saved is never opened unasked. */
export function noticeClosedModel(
  task: Task,
  { settings, variables }: HostFindings,
  { gate, guest }: SandboxPlan,
  notices: Notices,
): void {
  const variable = toolOf(task)?.baseUrl ?? '';
  const url = task.env[variable] ?? variables[variable] ?? '';
  if (!isWebUrl(url) || !gate || gate.usai || hasOwnWays(guest.channel)) return;
  const rules = [...gate.rules, ...gate.servers, ...storedHosts(settings.stateDir, gate.repos)];
  if (!findRule(rules, urlHostPort(url))) notices.addClosedModel(variable, formatHostPort(urlHostPort(url)));
}

export function noticeLoneWord(task: Task, { gate }: SandboxPlan, notices: Notices): void {
  const { keys: [keyVariable = ''] = [], hosts: [host = ''] = [], baseUrl = '' } = toolOf(task) ?? {};
  const target = isWebUrl(task.env[baseUrl] ?? '') ? urlHostPort(task.env[baseUrl] ?? '') : { host, port: 443 };
  if (task.env[keyVariable] !== KEY_WORD || gate?.usai || gate?.secrets?.some((secret) => isBound(secret, target)))
    return;
  notices.add(
    `the saved key is the word ${KEY_WORD}, but no secret stands behind it. Add \`--secret ${keyVariable}=FILE@${target.host}\` or \`--usai-for\` to the settings.`,
  );
}
