import { isMapping } from '../../base/json.ts';
import { isOwnMessage, isOwnMessageChange, isOwnSessionChange, isOwnTaskChange, namesOnlyOwn } from './fields.ts';
import { isOneOf, type Refused, type Scope, shownName } from './scope.ts';
import type { Token } from './vault.ts';

/* The calls that an executor may make on its socket. Each is sent on as it was judged, and never as it came. */

type Row = Record<string, unknown>;

/** One call of Feathers. */
export interface Call {
  method: string;
  service: string;
  id?: unknown;
  data?: Row;
  query: Row;
}

/** Which of replies.ts makes the reply fit for the guest. */
export type ReplyKind =
  'row' | 'login' | 'session' | 'branch' | 'user' | 'newMessage' | 'message' | 'key' | 'servers' | 'serverHeaders';

export interface Passed {
  call: Call;
  reply: ReplyKind;
}

interface Rule {
  /** The ids of the scope that the call's id may be. */
  ids?: (keyof Scope)[];
  /** The parts to send, or a falsy value if the call reaches beyond the task. Without this only its id is sent. */
  send?(call: Call, scope: Scope, token: Token): Partial<Call> | false | undefined;
  reply?: ReplyKind;
}

const STREAMED_EVENT = /^(streaming|thinking|tool):[a-z_]+$/;
const EVERY_ROW = { $limit: 1000 };

function login({ data }: Call, _: Scope, { real, placeholder }: Token) {
  return data?.accessToken === placeholder && { data: { strategy: 'jwt', accessToken: real } };
}

/** New Agor wants the token in some bodies too. */
function withToken(data: Row, { data: given }: Call, { real }: Token): Partial<Call> {
  return { data: given?.executorSessionToken === undefined ? data : { ...data, executorSessionToken: real } };
}

function dataIf(isOwn: (data: Row, scope: Scope) => boolean) {
  return ({ data }: Call, scope: Scope) => data && isOwn(data, scope) && { data };
}

function ofOwnSession({ query }: Call, scope: Scope) {
  if (scope.session === undefined || !namesOnlyOwn(query, scope)) return undefined;
  return { query: { ...query, session_id: scope.session } };
}

/** The daemon emits whichever event it is given, to every client. */
function streamed({ data: { event, data } = {} }: Call, scope: Scope) {
  const isStreamed = typeof event === 'string' && STREAMED_EVENT.test(event);
  if (!isStreamed || !isMapping(data) || !isOneOf(data.session_id, scope.session)) return undefined;
  const { message_id: _, ...others } = data;
  return namesOnlyOwn(others, scope) && { data: { event, data } };
}

function ownKey(call: Call, { task, keys, tool }: Scope, token: Token) {
  const { taskId, keyName } = call.data ?? {};
  return isOneOf(taskId, task) && isOneOf(keyName, ...keys) && withToken({ taskId, keyName, tool }, call, token);
}

function globalServers({ query }: Call, { user }: Scope) {
  return query.scope === 'global' && { query: { scope: 'global', enabled: true, forUserId: user, ...EVERY_ROW } };
}

function attachedServers({ query }: Call, { session }: Scope) {
  const enabled = query.enabled === true && { enabled: true };
  return isOneOf(query.session_id, session) && { query: { session_id: session, ...enabled, ...EVERY_ROW } };
}

function sessionServers({ query }: Call, { user }: Scope) {
  const switches = Object.entries(query).filter(([, value]) => typeof value === 'boolean');
  return { query: { ...Object.fromEntries(switches), ...('forUserId' in query && { forUserId: user }) } };
}

function serverHeaders(call: Call, { servers }: Scope, token: Token) {
  const ids = call.data?.mcp_server_ids;
  return Array.isArray(ids) && ids.every((id) => servers.has(id)) && withToken({ mcp_server_ids: ids }, call, token);
}

function aboutOwnTask(call: Call, scope: Scope, token: Token) {
  const { data } = call;
  const namesTask = call.service.includes('/') || isOneOf(data?.task_id ?? data?.taskId, scope.task);
  return data && namesTask && namesOnlyOwn(data, scope) && withToken(data, call, token);
}

function ownRead({ query }: Call, scope: Scope) {
  return namesOnlyOwn(query, scope) && { query };
}

/** By method and service. OWN stands for the task's id, or its session's. */
const CALLS = new Map<string, Rule>([
  ['create authentication', { send: login, reply: 'login' }],
  ['get sessions', { ids: ['session', 'parent'], reply: 'session' }],
  ['patch sessions', { ids: ['session'], send: dataIf(isOwnSessionChange), reply: 'session' }],
  ['get branches', { ids: ['branch'], reply: 'branch' }],
  ['get repos', { ids: ['repo'] }],
  ['get users', { ids: ['user', 'creator'], reply: 'user' }],
  ['get tasks', { ids: ['task'] }],
  ['find tasks', { send: ofOwnSession }],
  ['patch tasks', { ids: ['task'], send: dataIf(isOwnTaskChange) }],
  ['find messages', { send: ofOwnSession }],
  ['get messages', { send: ({ id }) => typeof id === 'string' && { id }, reply: 'message' }],
  ['create messages', { send: dataIf(isOwnMessage), reply: 'newMessage' }],
  ['patch messages', { ids: ['messages'], send: dataIf(isOwnMessageChange) }],
  ['create messages/streaming', { send: streamed }],
  ['create tasks/streaming', { send: streamed }],
  ['create config/resolve-api-key', { send: ownKey, reply: 'key' }],
  ['find mcp-servers', { send: globalServers, reply: 'servers' }],
  ['get mcp-servers', { ids: ['servers'], reply: 'servers' }],
  ['find session-mcp-servers', { send: attachedServers, reply: 'servers' }],
  ['find sessions/OWN/mcp-servers', { send: sessionServers, reply: 'servers' }],
  ['create mcp-servers/oauth-auth-headers', { send: serverHeaders, reply: 'serverHeaders' }],
  ['create tasks/OWN/mcp-reprojection', { send: aboutOwnTask, reply: 'servers' }],
]);

/** The arguments of each of Feathers' own methods. Any other takes data. The query comes last. */
const ARGUMENTS = new Map<string, ('id' | 'data')[]>([
  ['find', []],
  ['get', ['id']],
  ['remove', ['id']],
  ['create', ['data']],
  ['update', ['id', 'data']],
  ['patch', ['id', 'data']],
]);

/** A call that a later Agor may add is judged by its scope. */
function ruleForUnknown({ method }: Call, route: string): Rule | undefined {
  if (/^(tasks|messages)$/.test(route) && !ARGUMENTS.has(method)) return { send: aboutOwnTask, reply: 'servers' };
  if (method === 'find' && /^sessions\/OWN(\/[a-z-]+)+$/.test(route)) return { send: ownRead, reply: 'servers' };
  return undefined;
}

function routeOf(service: string, { task, session }: Scope): string {
  const [first, id, ...rest] = service.split('/');
  const isOwn = isOneOf(id, first === 'tasks' ? task : session);
  return id === 'OWN' ? '' : isOwn ? [first, 'OWN', ...rest].join('/') : service;
}

function isAmong(id: unknown, own: Scope[keyof Scope]): boolean {
  return typeof id === 'string' && (own instanceof Set ? own.has(id) : own === id);
}

/** Reads the event `[method, service, ...arguments, query]`. */
export function readCall([method, service, ...rest]: unknown[]): Call {
  const text = (value: unknown) => (typeof value === 'string' ? value : '');
  const names = ARGUMENTS.get(text(method)) ?? ['data'];
  const [id, data, query] = [rest[names.indexOf('id')], rest[names.indexOf('data')], rest[names.length]];
  return {
    method: text(method),
    service: text(service).replace(/^\/|\/$/g, ''),
    id,
    data: isMapping(data) ? data : undefined,
    query: isMapping(query) ? query : {},
  };
}

export function writeCall(call: Call): unknown[] {
  const { method, service, query } = call;
  return [method, service, ...(ARGUMENTS.get(method) ?? ['data' as const]).map((name) => call[name]), query];
}

export function refusalOfCall({ method, service }: Pick<Call, 'method' | 'service'>): Refused {
  return {
    refused: `the call "${shownName(method)} ${shownName(service)}" to Agor's daemon was refused, because it is not one of this task's own.`,
    opensWith: '--daemon-access open',
  };
}

export function judgeCall(call: Call, scope: Scope, token: Token): Passed | Refused {
  const { method, service, id } = call;
  const route = routeOf(service, scope);
  const rule = CALLS.get(`${method} ${route}`) ?? ruleForUnknown(call, route);
  const hasOwnId = rule?.ids?.some((name) => isAmong(id, scope[name])) ?? true;
  const parts = rule && hasOwnId && (rule.send ? rule.send(call, scope, token) : {});
  if (!parts) return refusalOfCall(call);
  return { call: { method, service, id, query: {}, ...parts }, reply: rule.reply ?? 'row' };
}

export function endsTask({ method, service, data }: Call): boolean {
  return (
    method === 'patch' && service === 'tasks' && /^(completed|failed|stopped|timed_out)$/.test(String(data?.status))
  );
}

/** Whether an event that the daemon pushes is about this task. It sends everyone's to every socket. */
export function isOwnEvent([name, data]: unknown[], { task }: Scope): boolean {
  return /^(tasks|messages) /.test(String(name)) && isMapping(data) && isOneOf(data.task_id ?? data.taskId, task);
}
