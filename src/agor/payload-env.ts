import { OF_THE_NETWORK } from '../base/host-env.ts';
import { OPTION_LISTS } from '../protocol/job.ts';
import type { Task } from './task.ts';

/** Variables that describe the host. The executor would apply them over the guest's own. */
const OF_THE_HOST = [
  /^(HOME|PATH|TMPDIR|TMP|TEMP|XDG_\w*|NODE_PATH|NODE_OPTIONS|DBUS_SESSION_BUS_ADDRESS)$/,
  /^(SSH_AUTH_SOCK|SSH_AGENT_PID|GPG_AGENT_INFO|GIT_SSH_COMMAND|GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+|GLOBAL|SYSTEM))$/,
  ...OF_THE_NETWORK,
  /^(USAI_API_KEY|OPENCODE_SERVER_URL|AGOR_CLOUD_\w*|AGOR_MASTER_SECRET|AGOR_AGENTIC_TOOLS_DIR)$/,
];

/** The payload's `env` as the guest gets it. `setInGuest` names variables whose guest values must not be overridden. */
export function guestVariables(task: Task, setInGuest: string[], hostEnv: NodeJS.ProcessEnv): Record<string, string> {
  const own = task.userVariables;
  const isDaemons = (name: string, value: string) =>
    /^(GITHUB|GH)_TOKEN$/.test(name) && !own.includes(name) && hostEnv[name] === value;
  const passes = ([name, value]: [string, string]) =>
    !OF_THE_HOST.some((pattern) => pattern.test(name)) && !setInGuest.includes(name) && !isDaemons(name, value);
  return Object.fromEntries(Object.entries(task.env).filter(passes));
}

/**
 * The executor's stdin: the payload as it came, with these variables. It would put a list of options in place of the
 * guest launcher's, so those are returned apart.
 */
export function executorInput(payload: Task['payload'], variables: Record<string, string>) {
  const part = (isList: boolean) =>
    Object.fromEntries(Object.entries(variables).filter(([name]) => OPTION_LISTS.includes(name) === isList));
  const applied = part(false);
  const input = JSON.stringify(payload.env ? { ...payload, env: applied } : payload);
  return { input, applied, optionLists: part(true) };
}
