import type { Task } from '../../agor/task.ts';
import { toolOf } from '../../agor/tools/tools.ts';
import { formatHostPort, isWebUrl, urlHostPort } from '../../base/hosts.ts';
import { KEY_WORD } from '../../base/redact.ts';
import { findRule } from '../../gate/rules.ts';
import { isBound } from '../../gate/secrets.ts';
import { storedHosts } from '../../gate/stored-rules.ts';
import { hasOwnWays } from '../../guest/job.ts';
import type { SandboxPlan } from '../../sandbox/plan.ts';
import type { Notices } from './notices.ts';
import type { HostFindings } from './plan.ts';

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
