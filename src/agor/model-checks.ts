import type { Log } from '../base/log.ts';
import { KEY_WORD } from '../base/redact.ts';
import type { Plan } from '../model/plan.ts';
import { findRule } from '../model/rules.ts';
import { isBound } from '../model/secrets.ts';
import { storedHosts } from '../model/stored-rules.ts';
import { formatHostPort, isWebUrl, urlHostPort } from '../net/hosts.ts';
import { hasOwnWays } from '../protocol/job.ts';
import { Notices } from './notices.ts';
import type { Task } from './task.ts';
import { toolOf } from './tool-needs.ts';
import type { Turn } from './turn.ts';

/** A model address that the user saved is never opened unasked. */
function noticeClosedModel({ task, settings, variables }: Turn, { gate, guest }: Plan, notices: Notices): void {
  const variable = toolOf(task)?.baseUrl ?? '';
  const url = task.env[variable] ?? variables[variable] ?? '';
  if (!isWebUrl(url) || gate.usai || hasOwnWays(guest.channel)) return;
  const rules = [...gate.rules, ...gate.servers, ...storedHosts(settings.stateDir, gate.repos)];
  if (!findRule(rules, urlHostPort(url))) notices.addClosedModel(variable, formatHostPort(urlHostPort(url)));
}

function noticeLoneWord(task: Task, { gate }: Plan, notices: Notices): void {
  const { keys: [keyVariable = ''] = [], hosts: [host = ''] = [], baseUrl = '' } = toolOf(task) ?? {};
  const target = isWebUrl(task.env[baseUrl] ?? '') ? urlHostPort(task.env[baseUrl] ?? '') : { host, port: 443 };
  if (task.env[keyVariable] !== KEY_WORD || gate.usai || gate.secrets?.some((secret) => isBound(secret, target)))
    return;
  notices.add(
    `the saved key is the word ${KEY_WORD}, but no secret stands behind it. Add \`--secret ${keyVariable}=FILE@${target.host}\` or \`--usai-for\` to the settings.`,
  );
}

/** The notices of a turn, starting with what is known to be wrong before it runs. */
export function noticesFor(turn: Turn, plan: Plan, log: Log): Notices {
  const { task, settings, workspace, session, gitGaps } = turn;
  const notices = new Notices(task, log, settings.stateDir, workspace?.worktree);
  // They hold for every turn, so a conversation is told only at its first.
  if (!session?.hasEarlierTasks) notices.addSaid(gitGaps);
  noticeLoneWord(task, plan, notices);
  noticeClosedModel(turn, plan, notices);
  return notices;
}
