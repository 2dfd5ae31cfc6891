import { isMapping } from '../../base/json.ts';
import { boundTo } from '../../model/secrets.ts';
import { isWebUrl } from '../../net/hosts.ts';
import type { FilterContext } from './filter.ts';
import { shownName } from './scope.ts';

/* The settings of a session's MCP servers, with placeholders for what they send to a server on the network. */

type Row = Record<string, unknown>;

/** What an executor needs of a server. The variables and arguments of one that it starts cannot be kept from it. */
const PLAIN_FIELDS =
  /^(mcp_server_id|name|display_name|description|transport|command|args|env|url|scope|source|enabled|tools|resources|prompts|tool_permissions|(created|updated)_at)$/;
const PLAIN_AUTH_FIELDS = /^(type|insecure|oauth_mode|oauth_token_expires_at)$/;
/** The executor fills these in from the user's own variables. */
const TEMPLATE = /\{\{\s*user\.env\.(\w+)\s*\}\}/g;

function only(row: Row, pattern: RegExp): Row {
  return Object.fromEntries(Object.entries(row).filter(([field]) => pattern.test(field)));
}

/** The name by which `--expose` knows a server's credentials. */
function secretName({ name }: Row): string {
  return `MCP_${String(name).toUpperCase().replace(/\W/g, '_').slice(0, 60)}`;
}

/** Returns the way to hold one of a server's credentials. */
function holderFor(server: Row, { vault, variables }: FilterContext) {
  const url = String(server.url).replace(TEMPLATE, (_, name) => variables[name] ?? '');
  return (value: unknown, header?: string): string | undefined => {
    if (typeof value !== 'string' || !isWebUrl(url)) return undefined;
    const [, scheme = '', credential = value] = /^(Bearer +)(\S+)$/i.exec(value) ?? [];
    const isTemplate = value.replace(TEMPLATE, '') !== value;
    return isTemplate ? value : scheme + vault.hold(secretName(server), credential, [{ ...boundTo(url), header }]);
  };
}

function withHeldCredentials(server: Row, context: FilterContext): Row {
  const name = secretName(server);
  if (context.vault.isExposed(name)) return server;
  const hold = holderFor(server, context);
  const auth = isMapping(server.auth) ? server.auth : undefined;
  // The executor would trade it for a token in a request's body, where the gate puts nothing in.
  if (auth && (auth.api_secret || auth.oauth_client_secret) && !auth.oauth_access_token) {
    context.tell({
      refused: `the MCP server ${shownName(String(server.name))} cannot log in, because its client secret stays outside the sandbox.`,
      opensWith: `--expose ${name}`,
    });
  }
  const headers = Object.entries(isMapping(server.headers) ? server.headers : {});
  return {
    ...only(server, PLAIN_FIELDS),
    auth: auth && {
      ...only(auth, PLAIN_AUTH_FIELDS),
      token: hold(auth.token),
      oauth_access_token: hold(auth.oauth_access_token),
    },
    ...(headers.length > 0 && {
      headers: Object.fromEntries(headers.map(([header, value]) => [header, hold(value, header.toLowerCase())])),
    }),
  };
}

/** Finds the servers at any depth of a reply, and notes each as one of the session's. */
export function withHeldServers(value: unknown, context: FilterContext): unknown {
  if (Array.isArray(value)) return value.map((item) => withHeldServers(item, context));
  if (!isMapping(value)) return value;
  const { mcp_server_id: id } = value;
  if (typeof id === 'string') context.scope.servers.add(id);
  if (typeof id === 'string' && 'transport' in value) {
    context.servers.set(id, value);
    return withHeldCredentials(value, context);
  }
  return Object.fromEntries(Object.entries(value).map(([field, inner]) => [field, withHeldServers(inner, context)]));
}

/** New Agor hands out each OAuth server's Authorization header in a call of its own. */
export function withHeldHeaders({ headers }: Row, context: FilterContext): Row {
  const held = Object.entries(isMapping(headers) ? headers : {}).map(([id, entry]) => {
    const { authorization, error } = isMapping(entry) ? entry : ({} as Row);
    return [id, { authorization: holderFor(context.servers.get(id) ?? {}, context)(authorization), error }];
  });
  return { headers: Object.fromEntries(held) };
}
