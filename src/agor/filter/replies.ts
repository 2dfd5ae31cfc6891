import { bindingsOf } from '../../agents/keys.ts';
import { isMapping } from '../../base/json.ts';
import type { Passed, ReplyKind } from './calls.ts';
import type { FilterContext } from './filter.ts';
import { withHeldHeaders, withHeldServers } from './mcp-servers.ts';
import { isOneOf } from './scope.ts';

/* What the guest gets of the daemon's replies. One that can hold a secret is built anew, from the fields that cannot. */

type Row = Record<string, unknown>;
type Reply = (result: Row, passed: Passed, context: FilterContext) => unknown;

const TOKEN_FIELD = /^(mcp|access|refresh|session|executorSession)_?token$/i;
/** In a tool's connection, anything else is taken for a key. */
const PLAIN_VARIABLE = /_(URL|MODEL|REGION)$/;

/** A copy without the fields that match, at any depth. */
export function withoutFields(value: unknown, pattern: RegExp): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutFields(item, pattern));
  if (!isMapping(value)) return value;
  const kept = Object.entries(value).filter(([field]) => !pattern.test(field));
  return Object.fromEntries(kept.map(([field, inner]) => [field, withoutFields(inner, pattern)]));
}

export function withoutTokenFields(value: unknown): unknown {
  return withoutFields(value, TOKEN_FIELD);
}

function text(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

function person({ user_id, name, email }: Row): Row {
  return { user_id, name, email };
}

const login: Reply = ({ user }, _, { vault, onLogin }) => {
  onLogin(user);
  return {
    accessToken: vault.session.placeholder,
    authentication: { strategy: 'jwt' },
    user: isMapping(user) ? person(user) : undefined,
  };
};

const session: Reply = (row, { call }, { scope, vault }) => {
  const clean = withoutTokenFields(row) as Row;
  if (call.id !== scope.session) return clean;
  scope.branch = text(row.branch_id);
  scope.creator = text(row.created_by);
  scope.parent = isMapping(row.genealogy) ? text(row.genealogy.forked_from_session_id) : undefined;
  if (typeof row.mcp_token !== 'string') return clean;
  vault.mcp.real = row.mcp_token;
  return { ...clean, mcp_token: vault.mcp.placeholder };
};

const key: Reply = (result, { call }, { vault, variables }) => {
  const connection = Object.entries(isMapping(result.connection) ? result.connection : {}).flatMap(([name, value]) =>
    typeof value === 'string' ? [[name, value] as const] : [],
  );
  const keyName = String(call.data?.keyName);
  const bindings = bindingsOf(keyName, { ...variables, ...Object.fromEntries(connection) });
  const held = connection.map(([name, value]) => [
    name,
    PLAIN_VARIABLE.test(name) ? value : vault.hold(name, value, bindings),
  ]);
  const facts = Object.entries(result).filter(([, value]) => typeof value === 'boolean' || typeof value === 'number');
  return {
    ...Object.fromEntries(facts),
    source: text(result.source),
    apiKey: typeof result.apiKey === 'string' ? vault.hold(keyName, result.apiKey, bindings) : null,
    ...(result.connection !== undefined && { connection: Object.fromEntries(held) }),
  };
};

const REPLIES: Record<ReplyKind, Reply> = {
  row: withoutTokenFields,
  login,
  session,
  key,
  branch(row, _, { scope }) {
    scope.repo = text(row.repo_id);
    return withoutTokenFields(row);
  },
  user: (row, { call }, { scope }) =>
    call.id === scope.user ? withoutFields(withoutTokenFields(row), /^password$/) : person(row),
  newMessage(row, _, { scope }) {
    if (typeof row.message_id === 'string') scope.messages.add(row.message_id.slice(0, 100));
    return withoutTokenFields(row);
  },
  // Only the reply says whose it is.
  message: (row, _, { scope }) => (isOneOf(row.session_id, scope.session) ? withoutTokenFields(row) : undefined),
  servers: (result, _, context) => withoutTokenFields(withHeldServers(result, context)),
  serverHeaders: (result, _, context) => withHeldHeaders(result, context),
};

/** Also notes in the scope what the reply says is this task's. Undefined if the guest may not have it. */
export function replyFor(result: unknown, passed: Passed, context: FilterContext): unknown {
  if (typeof result !== 'object' || result === null) return passed.reply === 'row' ? (result ?? null) : null;
  return REPLIES[passed.reply](result as Row, passed, context);
}
