import { isMapping, parseJson } from '../../base/json.ts';
import { isOneOf, type Refused, type Scope, shownName } from './scope.ts';
import { EXECUTE_TOOL, TOOL_RULES, type ToolRule } from './tool-table.ts';

/* Judges the calls of Agor's MCP tools. */

type Row = Record<string, unknown>;

export interface ToolCall {
  name: string;
  args: Row;
  /** It came through EXECUTE_TOOL. */
  isWrapped: boolean;
}

export type Kind = 'session' | 'task' | 'branch' | 'schedule' | 'server';

/** Whose a row is. For a task, that is its session's owner and branch. */
export interface Ownership {
  /** In full, since an argument may be the start of one. */
  id: string;
  owner?: string;
  branch?: string;
  tool?: string;
}

/** What the host knows besides the scope. */
export interface Reach {
  scope: Scope;
  /** The branches that this session has made. */
  made: string[];
  /** Undefined for an id that the daemon does not have. */
  lookUp(kind: Kind, id: string): Ownership | undefined;
}

/** It runs in a terminal, outside any sandbox. */
const TERMINAL_TOOL = 'claude-code-cli';
/** These give others rights, or are put into the scripts that start a branch's environment on the host. */
const GRANTING = /owner|^others|^customContext$/i;
const ID_ARGUMENT = /(session|task|branch|schedule|server)_?ids?$/i;
const MOST_IDS = 50;

function asRow(value: unknown): Row {
  const parsed = typeof value === 'string' ? parseJson(value) : value;
  return isMapping(parsed) ? parsed : {};
}

/** Reads the parameters of `tools/call`. EXECUTE_TOOL takes its arguments as JSON text, flattened, or in itself. */
export function readToolCall(params: unknown): ToolCall {
  const { name, arguments: given } = asRow(params);
  const call = { name: String(name), args: asRow(given), isWrapped: false };
  while (call.name === EXECUTE_TOOL) {
    const { tool_name: inner, arguments: nested, ...flat } = call.args;
    const args = asRow(nested);
    Object.assign(call, { name: String(inner), args: Object.keys(args).length > 0 ? args : flat, isWrapped: true });
  }
  return call;
}

export function writeToolCall({ name, args, isWrapped }: ToolCall): Row {
  return isWrapped
    ? { name: EXECUTE_TOOL, arguments: { tool_name: name, arguments: args } }
    : { name, arguments: args };
}

/** A copy in which `change` has had each field of each object, at any depth. */
function mapFields(value: unknown, change: (field: string, value: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapFields(item, change));
  if (!isMapping(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([field, inner]) => [field, change(field, mapFields(inner, change))]),
  );
}

function fieldsOf(args: Row): [field: string, value: unknown][] {
  const fields: [string, unknown][] = [];
  mapFields(args, (field, value) => {
    fields.push([field, value]);
    return value;
  });
  return fields;
}

function kindOf(field: string): Kind | undefined {
  return ID_ARGUMENT.exec(field)?.[1]?.toLowerCase() as Kind | undefined;
}

function idsIn(args: Row): [Kind, unknown][] {
  return fieldsOf(args).flatMap(([field, value]) => {
    const kind = kindOf(field);
    return kind && value !== null ? [value].flat().map((id): [Kind, unknown] => [kind, id]) : [];
  });
}

/** The rows that `judgeTool` will ask for. */
export function idsToLookUp({ name, args }: ToolCall): [Kind, string][] {
  const ids = TOOL_RULES.get(name)?.checksIds ? idsIn(args).slice(0, MOST_IDS) : [];
  return ids.flatMap(([kind, id]) => (typeof id === 'string' ? [[kind, id]] : []));
}

/** The family is this user's sessions in this branch, and in the branches that this session has made. */
export function isWithin(kind: Kind, row: Ownership, { scope, made }: Omit<Reach, 'lookUp'>, access = scope.access) {
  if (kind === 'server') return true;
  const isUsers = isOneOf(row.owner, scope.user);
  if (kind === 'branch') return isOneOf(row.id, scope.branch, ...made) || (access === 'user' && isUsers);
  if (!isUsers || row.tool === TERMINAL_TOOL) return false;
  return access === 'user' || isOneOf(row.branch, scope.branch, ...made);
}

function judgeIds(
  call: ToolCall,
  reach: Reach,
  refuse: (why: string, byAccess?: boolean) => Refused,
): ToolCall | Refused {
  for (const [kind, id] of idsIn(call.args)) {
    const row = typeof id === 'string' ? reach.lookUp(kind, id) : undefined;
    if (row && isWithin(kind, row, reach)) continue;
    if (kind === 'server') return refuse('it names an MCP server that this session does not have');
    if (!row) return refuse(`it names a ${kind} that Agor does not have`);
    const isUsers = isWithin(kind, row, reach, 'user');
    return refuse(`it names a ${kind} ${isUsers ? "beyond this session's branches" : 'of another user'}`, isUsers);
  }
  const args = mapFields(call.args, (field, value) => {
    const kind = kindOf(field);
    if (!kind || value === null) return value;
    const whole = (id: unknown) => reach.lookUp(kind, String(id))?.id;
    return Array.isArray(value) ? value.map(whole) : whole(value);
  });
  return { ...call, args: args as Row };
}

function whyArgumentsLeadOut({ args }: ToolCall, { checksIds, needsOneOf }: ToolRule): string | undefined {
  if (fieldsOf(args).some(([field, value]) => /^agent/.test(field) && value === TERMINAL_TOOL)) {
    return `${TERMINAL_TOOL} runs outside any sandbox`;
  }
  const granting = checksIds ? Object.keys(args).find((field) => GRANTING.test(field)) : undefined;
  if (granting) return `only a person may set ${shownName(granting)}`;
  if (needsOneOf && !needsOneOf.some((field) => typeof args[field] === 'string')) {
    return `without ${needsOneOf.join(' or ')} it spans all users`;
  }
  return undefined;
}

/** Returns the call to send on, with each id in full. */
export function judgeTool(call: ToolCall, reach: Reach): ToolCall | Refused {
  const { access, openTools } = reach.scope;
  if (openTools.includes(call.name)) return call;
  const name = shownName(call.name);
  const refuse = (why: string, byAccess = false) => ({
    refused: `Agor's tool ${name} was refused, because ${why}.`,
    opensWith: byAccess ? '--daemon-access user' : `--allow-tool ${name}`,
  });
  const rule = TOOL_RULES.get(call.name);
  if (!rule) return refuse('it can reach beyond the sandbox');
  if (rule.needs === 'user' && access !== 'user') return refuse('it acts beyond this task', true);
  const why = whyArgumentsLeadOut(call, rule);
  if (why) return refuse(why);
  return rule.checksIds ? judgeIds(call, reach, refuse) : call;
}
