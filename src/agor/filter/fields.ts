import { isMapping } from '../../base/json.ts';
import { isOneOf, type Scope } from './scope.ts';

/* What a task may write into its own rows. An own id is not enough: some fields of a row lead out of the task. */

type Row = Record<string, unknown>;

/** A field that names an owner, a place or a right, or that holds the alternatives of a query. */
const LEADS_OUT =
  /_by$|_ids?$|Ids?$|path$|^(\$or|\$and|genealogy|permission_config|callback_config|agentic_tool|unix_username)$/i;

/** These are the ids of a tool, or of the row itself, and of nothing else that Agor has. */
const OF_THE_TOOL = /^(message|parent_tool_use|tool_use|agent_session|sdk_session|request|attempt|original|parent)_id$/;

/** The daemon acts on these in the user's name, or they are the user's to choose. */
const OF_THE_USER = {
  session: /^(tasks|contextFiles|model_config|cli_state|mcp_token|fork_origin|archived\w*|scheduled_\w+)$/,
  task: /^(full_prompt|queue_position|metadata)$/,
};

/** A session's transcripts are found by this text in their names, so a short one would match those of others. */
const CONVERSATION_ID = /^([a-z]+[-_])?([\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[a-z\d]{20,64})$/i;

function ownValuesOf(field: string, scope: Scope): (string | undefined)[] {
  const kind = /^(task|session|branch|repo|user)_?id$/i.exec(field)?.[1]?.toLowerCase();
  return kind ? [scope[kind as 'task' | 'session' | 'branch' | 'repo' | 'user']] : [];
}

/** Whether each field that could lead out of the task is empty, or has the task's own value. */
export function namesOnlyOwn(row: Row, scope: Scope): boolean {
  return Object.entries(row).every(([field, value]) => {
    if (!LEADS_OUT.test(field) || OF_THE_TOOL.test(field)) return true;
    return isOneOf(value, ...ownValuesOf(field, scope));
  });
}

export function isOwnSessionChange(change: Row, scope: Scope): boolean {
  const { sdk_session_id: conversation, custom_context: context = {} } = change;
  const isShaped = conversation == null || (typeof conversation === 'string' && CONVERSATION_ID.test(conversation));
  // The rest of it is put into prompts and scripts, and says where a session's messages are forwarded.
  const listsCommands =
    isMapping(context) && Object.keys(context).every((key) => /^(slash_commands|skills)$/.test(key));
  const isUsers = Object.keys(change).some((field) => OF_THE_USER.session.test(field));
  return isShaped && listsCommands && !isUsers && namesOnlyOwn(change, scope);
}

export function isOwnTaskChange(change: Row, scope: Scope): boolean {
  const isUsers = Object.keys(change).some((field) => OF_THE_USER.task.test(field));
  // The daemon would run it again.
  const isQueued = change.status === 'queued' || change.status === 'created';
  return !isUsers && !isQueued && namesOnlyOwn(change, scope);
}

/** How the launcher's own permission prompts begin, both in their id and where they name a tool. */
export const OUR_NAME = 'agor-sandbox';

/** The daemon finds a prompt by its id, so a yes to a copy with other words would count for ours. */
function posesAsOurs({ content }: Row): boolean {
  const lettersOf = (text: unknown) =>
    String(JSON.stringify(text))
      .normalize('NFKD')
      .toLowerCase()
      .replace(/[^a-z]/g, '');
  const names = isMapping(content) ? [content.request_id, content.tool_name] : [];
  return names.some((name) => lettersOf(name).startsWith(lettersOf(OUR_NAME)));
}

export function isOwnMessageChange(change: Row, scope: Scope): boolean {
  return namesOnlyOwn(change, scope) && !posesAsOurs(change);
}

export function isOwnMessage(message: Row, scope: Scope): boolean {
  return isOneOf(message.session_id, scope.session) && isOwnMessageChange(message, scope);
}
